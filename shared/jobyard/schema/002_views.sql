-- Every accepted job, those still in the inbox too. A deleted task's runs show neither it nor its content.
CREATE VIEW jobyard.all_jobs AS
SELECT j.id, uuid, j.app, j.type, t.name AS task, t.id AS task_id, queue, key, j.tenant, unique_key, system, started_by,
       CASE WHEN task_id IS NULL OR t.id IS NOT NULL THEN owner END AS owner, parent, description, labels,
       CASE WHEN task_id IS NULL OR t.id IS NOT NULL THEN j.content END AS content,
       j.args, slots, attempts, deadline, state, reason, priority, created_at,
       run_at, due_at, newest_only, attempt, token, server_id, server, started_at, finished_at, progress,
       progress_message, stop, cancel, duplicate_of, error, result
FROM jobyard.jobs j LEFT JOIN jobyard.definitions t ON t.id = j.task_id AND NOT t.deleted
UNION ALL
SELECT i.id, i.uuid, i.app, i.type, NULL, NULL, NULL, NULL, (i.options ->> 'tenant') COLLATE "C", i.unique_key,
       coalesce((s.settings -> 'system')::boolean, false), i.started_by, i.options ->> 'owner', i.parent,
       i.options ->> 'description', i.options -> 'labels', i.options -> 'content', i.args, 1,
       coalesce(i.options -> 'attempts', s.settings -> 'attempts', '10')::integer,
       (i.options ->> 'deadline')::timestamptz, 'waiting' COLLATE "C",
       CASE WHEN i.options ? 'run_at' THEN 'scheduled' END,
       coalesce(i.options -> 'priority', s.settings -> 'priority', '50')::smallint, i.created_at,
       (i.options ->> 'run_at')::timestamptz, coalesce((i.options ->> 'run_at')::timestamptz, i.created_at),
       false, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL
FROM jobyard.inbox i
LEFT JOIN LATERAL (
    SELECT jsonb_strip_nulls(defaults || overrides) AS settings FROM jobyard.definitions d
    WHERE d.app = i.app AND d.kind = 'type' AND d.name = i.type
) s ON true
WHERE i.existing_id IS NULL;

CREATE VIEW jobyard.release_states AS
SELECT app, release, coalesce(awaited_until > now(), false) AS awaited, in_force, EXISTS (
    SELECT FROM jobyard.servers s WHERE s.app = r.app AND s.release = r.release AND s.state IN ('active', 'draining')
) AS has_server
FROM jobyard.releases r;
