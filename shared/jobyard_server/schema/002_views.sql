-- Every accepted job, those still in the inbox too. A deleted task's runs show neither it nor its content.
-- The first half has subqueries and no joins, so that it can be read in the order of an index. Both
-- halves must have the same types, or PostgreSQL works out every column for every row.
CREATE VIEW jobyard.all_jobs AS
SELECT id, uuid, app, type, task_id, queue, key, tenant, unique_key, system, started_by, parent, description, labels,
       (SELECT name FROM jobyard.definitions WHERE id = task_id AND NOT deleted) AS task,
       CASE WHEN task_id IS NULL OR (SELECT NOT deleted FROM jobyard.definitions WHERE id = task_id) THEN owner END AS owner,
       CASE WHEN task_id IS NULL OR (SELECT NOT deleted FROM jobyard.definitions WHERE id = task_id) THEN content END AS content,
       content ->> 'name' AS content_name,
       args, slots, attempts, deadline, state, reason, priority, created_at, run_at, due_at, newest_only, attempt,
       token, server_id, server, started_at, finished_at, progress, progress_message, stop, cancel, duplicate_of, error,
       result, slots_taken, claiming, paused, removed, lane_role, lane_position,
       CASE WHEN lane_role = 'behind' THEN (
           SELECT to_jsonb(first) FROM (
               SELECT id, app, tenant, started_by, system, state, reason, due_at, lane_role FROM jobyard.jobs
               WHERE app = j.app AND queue = j.queue AND coalesce(key, '') = coalesce(j.key, '') AND lane_role IS NOT NULL
               ORDER BY lane_position LIMIT 1
           ) first
       ) END AS first_in_lane,
       ARRAY(SELECT parent_id FROM jobyard.dependencies WHERE job_id = j.id ORDER BY 1) AS depends_on,
       ARRAY(SELECT parent_id FROM jobyard.dependencies WHERE job_id = j.id AND standing = 'open' ORDER BY 1) AS waits_for
FROM jobyard.jobs j
UNION ALL
SELECT i.id, i.uuid, i.app, i.type, NULL, (i.options ->> 'queue') COLLATE "C", (i.options ->> 'key') COLLATE "C",
       (i.options ->> 'tenant') COLLATE "C", i.unique_key, coalesce((s.settings -> 'system')::boolean, false),
       i.started_by, i.parent, i.options ->> 'description', i.options -> 'labels',
       NULL, i.options ->> 'owner', i.options -> 'content', i.options -> 'content' ->> 'name',
       i.args, 1, (i.options -> 'attempts')::integer, (i.options ->> 'deadline')::timestamptz, 'waiting'::text COLLATE "C",
       CASE WHEN i.options ? 'run_at' THEN 'scheduled' END,
       coalesce(i.options -> 'priority', s.settings -> 'priority', '50')::smallint, i.created_at,
       (i.options ->> 'run_at')::timestamptz, coalesce((i.options ->> 'run_at')::timestamptz, i.created_at), false, 0,
       NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
       NULL, NULL, NULL, false, NULL, NULL, NULL, NULL,
       ARRAY(SELECT jsonb_array_elements(i.options -> 'depends_on')::bigint), '{}'
FROM jobyard.inbox i
LEFT JOIN LATERAL (
    SELECT defaults || overrides AS settings FROM jobyard.definitions d
    WHERE d.app = i.app AND d.kind = 'type' AND d.name = i.type
) s ON true
WHERE i.existing_id IS NULL;

CREATE VIEW jobyard.release_states AS
SELECT app, release, coalesce(awaited_until > now(), false) AS awaited, in_force, EXISTS (
    SELECT FROM jobyard.servers s WHERE s.app = r.app AND s.release = r.release AND s.state IN ('active', 'draining')
) AS has_server
FROM jobyard.releases r;

-- The keys of the lanes that hold jobs, in order, skipping through the index. The lane without a key is ''.
-- It is inlined, so a LIMIT on it stops the walk.
CREATE FUNCTION jobyard.lane_keys(app text, queue text, after text) RETURNS TABLE (key text) LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH RECURSIVE walk (key) AS (
        (
            SELECT coalesce(j.key, '') FROM jobyard.jobs j
            WHERE j.app = lane_keys.app AND j.queue = lane_keys.queue AND j.lane_role IS NOT NULL
                -- No text lies between a key and that key followed by the lowest character.
                AND coalesce(j.key, '') >= coalesce(after || chr(1), '')
            ORDER BY 1 LIMIT 1
        )
        UNION ALL
        SELECT next.* FROM walk, LATERAL (
            SELECT coalesce(j.key, '') FROM jobyard.jobs j
            WHERE j.app = lane_keys.app AND j.queue = lane_keys.queue AND j.lane_role IS NOT NULL
                AND coalesce(j.key, '') > walk.key
            ORDER BY 1 LIMIT 1
        ) next
    )
    SELECT key FROM walk;
END;
