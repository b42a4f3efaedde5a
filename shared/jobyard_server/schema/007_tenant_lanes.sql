-- A lane is named by its queue, its tenant and its key. A lane that all tenants share has no tenant.

-- The job's tenant, if its queue had lanes for each tenant when it last joined one.
ALTER TABLE jobyard.jobs ADD IF NOT EXISTS lane_tenant text COLLATE "C";
DROP INDEX CONCURRENTLY IF EXISTS jobyard.live_jobs_lane;
CREATE INDEX CONCURRENTLY live_jobs_lane ON jobyard.live_jobs
    (app, queue, coalesce(lane_tenant, ''), coalesce(key, ''), lane_position) WHERE lane_role IS NOT NULL;
DROP INDEX CONCURRENTLY IF EXISTS jobyard.finished_jobs_lane;
CREATE INDEX CONCURRENTLY finished_jobs_lane ON jobyard.finished_jobs
    (app, queue, coalesce(lane_tenant, ''), coalesce(key, ''), lane_position) WHERE lane_role IS NOT NULL;

ALTER TABLE jobyard.lanes ADD IF NOT EXISTS tenant text COLLATE "C" NOT NULL DEFAULT '';
DROP INDEX CONCURRENTLY IF EXISTS jobyard.lanes_by_name;
CREATE UNIQUE INDEX CONCURRENTLY lanes_by_name ON jobyard.lanes (app, queue, tenant, key);

-- The services stop here.

DROP INDEX jobyard.jobs_lane;
ALTER TABLE jobyard.lanes DROP CONSTRAINT lanes_pkey, ADD PRIMARY KEY USING INDEX lanes_by_name;

-- For a queue: the value of `per_tenant` that is in force. It follows the setting whenever the queue is empty.
ALTER TABLE jobyard.definitions ADD lanes_per_tenant boolean NOT NULL DEFAULT false;

-- With its body as text, the * also takes in the columns that the table gains.
CREATE OR REPLACE FUNCTION jobyard.task_from_code(app text, type text) RETURNS SETOF jobyard.definitions
LANGUAGE sql STABLE AS $$
    SELECT * FROM jobyard.definitions d
    WHERE d.app = task_from_code.app COLLATE "C" AND d.kind = 'task' AND d.name = task_from_code.type COLLATE "C"
        AND d.creator IS NULL AND NOT d.retired AND NOT d.deleted
$$;

CREATE FUNCTION jobyard.queue_holds_jobs(app text, queue text) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
BEGIN
    RETURN EXISTS (SELECT FROM jobyard.jobs j WHERE j.app = app AND j.queue = queue AND j.lane_role IS NOT NULL)
        OR EXISTS (SELECT FROM jobyard.inbox i WHERE i.app = app AND i.options ->> 'queue' = queue);
END $$;

-- The lanes that hold jobs, in order from the given one, skipping through the index. No tenant and no key are ''.
-- With `one_tenant`, it ends with the lanes of `from_tenant`. It is inlined, so a LIMIT on it stops the walk.
DROP FUNCTION jobyard.lane_keys;
CREATE FUNCTION jobyard.lanes_with_jobs(app text, queue text, from_tenant text, from_key text, one_tenant boolean)
RETURNS TABLE (tenant text, key text) LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH RECURSIVE walk (tenant, key) AS (
        (
            SELECT coalesce(j.lane_tenant, ''), coalesce(j.key, '') FROM jobyard.jobs j
            WHERE j.app = lanes_with_jobs.app AND j.queue = lanes_with_jobs.queue AND j.lane_role IS NOT NULL
                AND (coalesce(j.lane_tenant, ''), coalesce(j.key, '')) >= (from_tenant, from_key)
            ORDER BY 1, 2 LIMIT 1
        )
        UNION ALL
        SELECT next.* FROM walk, LATERAL (
            SELECT coalesce(j.lane_tenant, ''), coalesce(j.key, '') FROM jobyard.jobs j
            WHERE j.app = lanes_with_jobs.app AND j.queue = lanes_with_jobs.queue AND j.lane_role IS NOT NULL
                -- No text lies between a key and that key followed by the lowest character.
                AND (coalesce(j.lane_tenant, ''), coalesce(j.key, '')) >= (walk.tenant, walk.key || chr(1))
            ORDER BY 1, 2 LIMIT 1
        ) next
        WHERE NOT one_tenant OR walk.tenant = from_tenant
    )
    SELECT tenant, key FROM walk WHERE NOT one_tenant OR tenant = from_tenant;
END;

REVOKE ALL ON FUNCTION jobyard.queue_holds_jobs, jobyard.lanes_with_jobs FROM PUBLIC;
