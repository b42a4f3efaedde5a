-- name: add
INSERT INTO jobyard.job_count_parts AS old
SELECT $app, *, date_bin('5 seconds', $now::timestamptz, 'epoch') FROM ITEMS(
    type text, queue text, slots integer, priority smallint, newest_only boolean, system boolean, placement text,
    jobs bigint
) given
ON CONFLICT (app, period, type, queue, slots, priority, newest_only, system, placement)
DO UPDATE SET jobs = old.jobs + excluded.jobs
