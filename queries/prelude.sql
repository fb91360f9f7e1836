-- What any view may use without declaring it: the labels, which come from the log, constants and small macros.
CREATE OR REPLACE TABLE _labels (run VARCHAR, key VARCHAR, value VARCHAR);

CREATE OR REPLACE MACRO _max_bigint() AS 9223372036854775807;
CREATE OR REPLACE MACRO _day_ns() AS 86400000000000;

-- A recorded time beyond these comes from a broken clock. Within them, a start plus a length fits a BIGINT.
CREATE OR REPLACE MACRO _latest_ns() AS 9000000000000000000;
CREATE OR REPLACE MACRO _longest_ns() AS 100000000000000000;
CREATE OR REPLACE MACRO _latest_ps() AS 8000000000000000000;
CREATE OR REPLACE MACRO _longest_ps() AS 1000000000000000000;
-- A profile's lines count from its start, which is before the year 2096. A line that is more than
-- _longest_ns() from 0 counts from 1970 instead.
CREATE OR REPLACE MACRO _latest_epoch_ns() AS 4000000000000000000;
-- A time before 2010 counts from something other than 1970.
CREATE OR REPLACE MACRO _is_a_date(ns) AS ns BETWEEN 1262304000000000000 AND _latest_epoch_ns();
-- No op waits for a thread for three hours.
CREATE OR REPLACE MACRO _longest_queue_ns() AS 10000000000000;

-- Microseconds as nanoseconds; NULL for a broken clock.
CREATE OR REPLACE MACRO _nanos(micros) AS
CASE WHEN micros BETWEEN 0 AND _latest_ns() // 1000 THEN micros * 1000 END;

-- Sums are HUGEINTs until a public view gives them out. One that does not fit is then unknown.
CREATE OR REPLACE MACRO _bigint(number) AS TRY_CAST(number AS BIGINT);

-- A number, or its digits, modulo 2^64.
CREATE OR REPLACE MACRO _unsigned(number) AS (TRY_CAST(number AS HUGEINT) & ((1::HUGEINT << 64) - 1))::UBIGINT;

-- One number that sorts as two BIGINTs do, since arg_max is far slower on a struct.
CREATE OR REPLACE MACRO _in_order(major, minor) AS major::HUGEINT * _max_bigint() + minor;

-- An aggregate: a quantile over steps, or over the time outside steps if there are none.
CREATE OR REPLACE MACRO _step_quantile(step, value, fraction) AS
round(coalesce(
    quantile_cont(CASE WHEN step IS NOT NULL THEN value::DOUBLE END, fraction),
    quantile_cont(CASE WHEN step IS NULL THEN value::DOUBLE END, fraction)
))::HUGEINT;

-- How many different numbers a sorted list without NULLs has. With the sort, this takes half the time of list_unique.
CREATE OR REPLACE MACRO _different(sorted) AS
len(list_filter(list_zip(sorted, sorted[2:]), lambda pair: pair[1] IS DISTINCT FROM pair[2]));

-- An aggregate over step_summary: how many steps there are, since each host has a row for the same step.
CREATE OR REPLACE MACRO _step_count(step, occurrence, capture, trace_id) AS
count(DISTINCT (step, occurrence, coalesce(capture, trace_id::VARCHAR))) FILTER (step IS NOT NULL);

-- The process that a device belongs to.
CREATE OR REPLACE MACRO _task(device) AS
CASE WHEN contains(device, '/') THEN regexp_replace(device, '/[^/]*$', '') ELSE 'localhost' END;

-- Whether a device runs its work apart from the host's threads.
CREATE OR REPLACE MACRO _is_accelerator(device) AS NOT regexp_matches(device, '(CPU:\d+|^unknown)$');

-- A value that is stored in one of several columns, as text.
CREATE OR REPLACE MACRO _stat_text(ref_name, str_value, int64_value, uint64_value) AS
coalesce(ref_name, str_value, int64_value::VARCHAR, uint64_value::VARCHAR);

-- What a TensorFlow op of this type waits for, if it does little else.
CREATE OR REPLACE MACRO _waits_for(op_type) AS
CASE
    WHEN regexp_matches(op_type, '^((MultiDevice)?IteratorGetNext|QueueDequeue|Unstage$)') THEN 'input'
    WHEN regexp_matches(op_type,
        '^(Collective(Reduce|Gather|Bcast|AllToAll|Permute)|_?Nccl|Horovod(All|Broadcast|Reducescatter|Grouped))'
    ) THEN 'collective'
    WHEN op_type IN ('_Send', '_Recv', '_HostSend', '_HostRecv') THEN 'copy'
END;

-- Whether an op's type alone says that it multiplies matrices. NULL for one that may hold anything.
CREATE OR REPLACE MACRO _multiplies(op_type) AS
CASE
    WHEN regexp_matches(op_type, 'MatMul|Conv(\d|Back|$)|Einsum|RNN|GRU|LSTM|gemm|\b(dot|convolution|cudnn-conv)\b')
        THEN true
    -- TensorFlow's types begin with a capital; XLA names a custom call after anything.
    WHEN regexp_matches(op_type, '^(_?[A-Z]|(sort|copy|gather|scatter|reduce|transpose|(loop|input)[_ ]))')
        AND NOT regexp_matches(op_type, 'Xla|Call|Func|TRT') THEN false
END;

-- At most seven: _causes keeps a cause's place here in three bits.
CREATE OR REPLACE MACRO _causes_by_number() AS ['compute', 'collective', 'copy', 'input', 'compile', 'host', 'unknown'];
