-- Lets the API say how many jobs wait, and find the next of them, without reading them all.

-- The jobs that wait for their time, in that order, and then by tenant those that are held. Other jobs are not in it.
DROP INDEX CONCURRENTLY IF EXISTS jobyard.live_jobs_with_reason;
CREATE INDEX CONCURRENTLY live_jobs_with_reason ON jobyard.live_jobs (app, due_at, coalesce(tenant, ''), id)
    WHERE state = 'waiting' AND reason IS NOT NULL;

-- The services stop here.

-- How many jobs of each kind wait. A kind has no tenant and no key, so the rows are few. A job is 'ready' if it was due
-- when it began to wait, 'timed' if it had a later time, even once that has come, and otherwise 'held'.
CREATE TABLE jobyard.job_counts (
    app text COLLATE "C" NOT NULL,
    type text COLLATE "C" NOT NULL,
    queue text COLLATE "C" NOT NULL,
    slots integer NOT NULL,
    priority smallint NOT NULL,
    newest_only boolean NOT NULL,
    system boolean NOT NULL,
    placement text COLLATE "C" NOT NULL,
    jobs bigint NOT NULL,
    PRIMARY KEY (app, type, queue, slots, priority, newest_only, system, placement)
) WITH (fillfactor = 20);

-- What that table should hold.
CREATE VIEW jobyard.counted_jobs AS
SELECT app, type, coalesce(queue, '') AS queue, slots, priority, newest_only, system,
    (CASE WHEN due_at IS NULL THEN 'held' WHEN reason IS NULL THEN 'ready' ELSE 'timed' END) COLLATE "C" AS placement,
    count(*) AS jobs
FROM jobyard.live_jobs WHERE state = 'waiting' GROUP BY 1, 2, 3, 4, 5, 6, 7, 8;

-- A row here says that the counts lack some jobs. A scheduler then corrects them, and until it has, readers use the view.
CREATE TABLE jobyard.recount (asked_at timestamptz NOT NULL DEFAULT now());
INSERT INTO jobyard.recount SELECT WHERE pg_relation_size('jobyard.live_jobs') > 0
