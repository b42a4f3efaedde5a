-- Lets the API say how many jobs wait, and find the next of them, without reading them all.

-- The jobs that wait for their time, in that order, and then by tenant those that are held. Other jobs are not in it.
DROP INDEX CONCURRENTLY IF EXISTS jobyard.live_jobs_with_reason;
CREATE INDEX CONCURRENTLY live_jobs_with_reason ON jobyard.live_jobs (app, due_at, coalesce(tenant, ''), id)
    WHERE state = 'waiting' AND reason IS NOT NULL;

-- The services stop here.

-- How many jobs of each kind wait. A kind has no tenant and no key, so the rows are few. A job is 'ready' if it was due
-- when it began to wait, 'timed' if it had a later time, even once that has come, and otherwise 'held'.
-- A turn adds to the row of the current few seconds, since one row for all time would get slower to update under an old
-- snapshot. Housekeeping adds past periods to the row whose period is -infinity.
CREATE TABLE jobyard.job_count_parts (
    app text COLLATE "C" NOT NULL,
    type text COLLATE "C" NOT NULL,
    queue text COLLATE "C" NOT NULL,
    slots integer NOT NULL,
    priority smallint NOT NULL,
    newest_only boolean NOT NULL,
    system boolean NOT NULL,
    placement text COLLATE "C" NOT NULL,
    jobs bigint NOT NULL,
    period timestamptz NOT NULL DEFAULT '-infinity',
    PRIMARY KEY (app, period, type, queue, slots, priority, newest_only, system, placement)
) WITH (fillfactor = 50);

CREATE VIEW jobyard.job_counts AS
SELECT app, type, queue, slots, priority, newest_only, system, placement, sum(jobs)::bigint AS jobs
FROM jobyard.job_count_parts GROUP BY 1, 2, 3, 4, 5, 6, 7, 8;

-- What that view should show.
CREATE VIEW jobyard.counted_jobs AS
SELECT app, type, coalesce(queue, '') AS queue, slots, priority, newest_only, system,
    (CASE WHEN due_at IS NULL THEN 'held' WHEN reason IS NULL THEN 'ready' ELSE 'timed' END) COLLATE "C" AS placement,
    count(*) AS jobs
FROM jobyard.live_jobs WHERE state = 'waiting' GROUP BY 1, 2, 3, 4, 5, 6, 7, 8;

-- A row here says that the counts lack some jobs. A scheduler then corrects them, and until it has, readers use
-- `counted_jobs`.
CREATE TABLE jobyard.recount (asked_at timestamptz NOT NULL DEFAULT now());
INSERT INTO jobyard.recount SELECT WHERE pg_relation_size('jobyard.live_jobs') > 0;
