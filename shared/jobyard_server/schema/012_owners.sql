-- One scheduler owns each app. Its turns commit only while the epoch is the one that it began with.
CREATE TABLE jobyard.owners (
    app text COLLATE "C" PRIMARY KEY,
    scheduler text,
    epoch bigint NOT NULL DEFAULT 0
);

-- The first thing that a turn's statement does. The lock orders the turn with saves, retention and a new owner, and
-- what is read after it is what those have left. `finished` are the finished jobs that the turn changes.
CREATE FUNCTION jobyard.fence(
    lock_class integer, lock_key integer, schema_version integer,
    of_app text, of_epoch bigint, server_epoch timestamptz, version bigint, finished bigint[]
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(lock_class, lock_key);
    IF (SELECT epoch FROM jobyard.owners WHERE app = of_app) IS DISTINCT FROM of_epoch
        OR greatest(pg_postmaster_start_time(), pg_stat_get_bgwriter_stat_reset_time()) <> server_epoch
        OR EXISTS (SELECT FROM jobyard.migrations WHERE number > schema_version)
        -- A queue is deleted, or its lanes are split anew, on the understanding that it is empty.
        OR EXISTS (SELECT FROM jobyard.definitions WHERE app = of_app AND revision > version AND kind || '' = 'queue')
        OR EXISTS (
            SELECT FROM unnest(finished) wanted WHERE NOT EXISTS (SELECT FROM jobyard.finished_jobs WHERE id = wanted OFFSET 0))
    THEN
        RAISE EXCEPTION 'a turn of % is out of date, and will be taken again', of_app USING ERRCODE = 'JY001';
    END IF;
END $$;
REVOKE ALL ON FUNCTION jobyard.fence FROM PUBLIC;

-- An owner takes 2^20 positions in lanes at a time. Version 0.1.0 made them of the journal's serials in the same way.
CREATE SEQUENCE jobyard.lane_blocks;
SELECT setval('jobyard.lane_blocks', coalesce(max(serial), 0) + 1) FROM jobyard.journal;
DROP TABLE jobyard.journal;

-- The job's `attempt`, `started_at` and `server` before its lease, if it had started before.
ALTER TABLE jobyard.jobs ADD before_lease jsonb;
UPDATE jobyard.live_jobs SET before_lease = jsonb_build_array(attempt, started_at, server)
WHERE id = ANY (ARRAY(SELECT j.id FROM jobyard.apps a, jobyard.live_jobs j WHERE j.app = a.name AND j.token IS NOT NULL))
    AND sequence > 2;

-- The waiting jobs that a server holds ahead of its slots: the id, token and offer of each, as MessagePack.
CREATE TABLE jobyard.reservations (
    app text COLLATE "C",
    server_id text COLLATE "C",
    at timestamptz,
    server text NOT NULL,
    jobs bytea NOT NULL,
    PRIMARY KEY (app, server_id, at)
);
-- Random tokens do not compress.
ALTER TABLE jobyard.reservations ALTER jobs SET STORAGE EXTERNAL;
ALTER TABLE jobyard.jobs ADD was_lost_ahead boolean NOT NULL DEFAULT false;

-- Each row is in one of the phases of the scheduler's `phases.py`. Rows that exist are checked when they next change.
ALTER TABLE jobyard.live_jobs ADD CONSTRAINT is_in_a_phase CHECK (finished_at IS NULL AND CASE
    WHEN state = 'running' THEN reason IS NULL AND server_id IS NOT NULL AND coalesce(lane_role, 'first') = 'first'
    WHEN stop IS NOT NULL OR claiming THEN false
    WHEN token IS NOT NULL THEN due_at IS NULL AND reason IS NOT DISTINCT FROM 'unknown'
    WHEN due_at IS NULL THEN reason IS NOT NULL AND reason <> 'unknown'
    ELSE NOT paused AND unmet = 0 AND coalesce(lane_role, 'first') = 'first'
END) NOT VALID;
ALTER TABLE jobyard.finished_jobs ADD CONSTRAINT is_in_a_phase CHECK (
    stop IS NULL AND (token IS NULL OR reason IS NOT DISTINCT FROM 'deleted') AND lane_role IS DISTINCT FROM 'first'
) NOT VALID;

-- All services keep their answers in one table. `reply` holds one that is not a list of jobs.
ALTER TABLE jobyard.receipts ADD reply json, ALTER created_at SET DEFAULT now();
INSERT INTO jobyard.receipts (app, caller, key, ids, existing, reply, created_at)
SELECT '', 'settings-service', encode(digest, 'hex'), '{}', '{}', reply, created_at FROM jobyard.replies;
DROP TABLE jobyard.replies;
