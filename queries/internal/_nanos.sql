-- Microseconds as nanoseconds; NULL where that would overflow, as it does for a broken clock.
CREATE OR REPLACE MACRO _nanos(micros) AS
CASE WHEN micros BETWEEN 0 AND 9000000000000000 THEN micros * 1000 END;
