-- The FLOPs of one of a GPU's cores in one cycle, by the makers' data sheets, for dense products.
CREATE OR REPLACE VIEW _flops_per_cycle AS
FROM (
    VALUES
        (false, '5.0', NULL, 256, 256, 256), (false, '5.2', NULL, 256, 256, 256),
        (false, '6.0', NULL, 256, 128, 128), (false, '6.1', 1024, 256, 256, 256),
        (false, '7.0', 512, 1024, 128, 128), (false, '7.5', 2048, 1024, 128, 128),
        (false, '8.0', 4096, 2048, 1024, 128), (false, '8.6', 2048, 1024, 512, 256), (false, '8.9', 2048, 1024, 512, 256),
        (false, '9.0', 8192, 4096, 2048, 256),
        (false, '10.0', 16384, 8192, 4096, 256), (false, '10.3', 16384, 8192, 4096, 256),
        (false, '12.0', 2048, 1024, 512, 256),
        (true, '9.0', 1024, 1024, 256, 256), (true, '9.4', 4096, 2048, 1024, 256), (true, '9.5', 8192, 4096, 256, 256)
) AS sheets(is_amd, compute_capability, of_8_bit, of_16_bit, of_tf32, of_fp32);
