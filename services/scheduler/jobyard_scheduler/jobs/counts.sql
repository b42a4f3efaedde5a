-- name: add
-- In the order of the key, like the recount, so that the two cannot deadlock.
INSERT INTO jobyard.job_counts AS old
SELECT $app, * FROM ITEMS(
    type text, queue text, slots integer, priority smallint, newest_only boolean, system boolean, placement text,
    jobs bigint
) given
ON CONFLICT (app, type, queue, slots, priority, newest_only, system, placement) DO UPDATE SET jobs = old.jobs + excluded.jobs
