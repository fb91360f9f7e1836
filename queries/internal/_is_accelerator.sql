-- Whether a device runs its work apart from the host's threads.
CREATE OR REPLACE MACRO _is_accelerator(device) AS
NOT regexp_matches(device, '(CPU:\d+|^unknown)$');
