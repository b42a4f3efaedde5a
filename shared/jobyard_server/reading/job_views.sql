-- name: one
SELECT id FROM jobyard.all_jobs WHERE {where}

-- name: summaries
SELECT j.*, j.first_in_lane ->> 'lane_role' = 'blocking' AS in_blocked_lane,
    a.queue_seconds AS average_queue_seconds, a.run_seconds AS average_run_seconds,
    (SELECT suspended FROM jobyard.task_states WHERE task_id = j.task_id) AS task_is_suspended,
    f.flow, (SELECT max(position) + 1 FROM jobyard.calls WHERE job_id = j.id AND f.flow IS NOT NULL) AS calls,
    CASE
        WHEN j.state IN ('waiting', 'running', 'completed') THEN NULL
        WHEN j.token IS NOT NULL THEN 'handler'
        WHEN f.flow ? 'winds_down' THEN 'flow'
        WHEN j.unique_key IS NOT NULL AND EXISTS (
            SELECT FROM jobyard.live_jobs
            WHERE app = j.app AND type = j.type AND coalesce(tenant, '') = coalesce(j.tenant, '') AND unique_key = j.unique_key
            OFFSET 0
        ) THEN 'duplicate'
        WHEN j.task_id IS NOT NULL AND EXISTS (SELECT FROM jobyard.live_jobs WHERE task_id = j.task_id OFFSET 0) THEN 'run'
        WHEN j.lane_role IS NOT NULL AND j.reason = 'dependency'
            OR EXISTS (SELECT FROM jobyard.dependencies WHERE job_id = j.id AND standing = 'broken' OFFSET 0) THEN 'dependency'
    END AS obstacle_to_retry
FROM unnest($ids::bigint[]) WITH ORDINALITY wanted (id, number)
CROSS JOIN LATERAL (
    SELECT id, uuid, app, type, task, task_id, queue, key, tenant, unique_key, started_by, owner, parent, description, labels,
        content, slots, attempts, deadline, state, reason, priority, created_at, run_at, due_at, newest_only, attempt,
        token, server, started_at, finished_at, progress, progress_message, stop, cancel, duplicate_of, error,
        slots_taken, claiming, paused, removed, lane_tenant, lane_role, first_in_lane, depends_on, waits_for, gate_keys, debounce
    FROM jobyard.all_jobs WHERE id = wanted.id LIMIT 1
) j
LEFT JOIN LATERAL (
    SELECT * FROM jobyard.averages WHERE app = j.app AND name = coalesce('#' || j.task_id, j.type)
    ORDER BY as_of DESC LIMIT 1
) a ON true
LEFT JOIN LATERAL (SELECT flow FROM jobyard.jobs WHERE id = j.id LIMIT 1) f ON true
ORDER BY wanted.number

-- name: visible
SELECT id, app FROM jobyard.all_jobs WHERE id = ANY ($ids::bigint[]) AND {where} ORDER BY id

-- name: hidden
SELECT id FROM jobyard.all_jobs WHERE id = ANY ($ids::bigint[]) AND ({visible}) IS NOT true

-- name: heavy_parts
SELECT wanted.id, j.args, j.result, (
    SELECT jsonb_agg(to_jsonb(latest) ORDER BY sequence) FROM (
        SELECT *, row_number() OVER (ORDER BY sequence) AS number FROM jobyard.attempts WHERE job_id = wanted.id
        ORDER BY sequence DESC LIMIT 100
    ) latest
) AS attempts, (
    SELECT jsonb_agg(to_jsonb(latest) ORDER BY id) FROM (
        SELECT id, replace(action, 'bulk_', '') AS action, by, at, after -> 'note' AS note FROM jobyard.audit
        WHERE jobyard.audited_jobs(kind, name, after) @> to_jsonb(wanted.id) AND kind = 'job'
        -- The sum keeps PostgreSQL from walking the whole log in the order of its ids.
        ORDER BY id + 0 DESC LIMIT 100
    ) latest
) AS actions
FROM unnest($ids::bigint[]) WITH ORDINALITY wanted (id, number)
CROSS JOIN LATERAL (SELECT args, result FROM jobyard.all_jobs WHERE id = wanted.id LIMIT 1) j
ORDER BY wanted.number

-- name: mail
-- In three parts, so that each has an index: of the line, of the leased jobs, and of the labels.
WITH mail AS NOT MATERIALIZED (
    SELECT * FROM jobyard.all_jobs WHERE app = $app AND type = $type AND labels @> ANY ($labels::jsonb[])
)
SELECT id, state, labels, args, error FROM (
    SELECT * FROM mail WHERE state = 'waiting' AND due_at IS NOT NULL
    UNION ALL SELECT * FROM mail WHERE state = 'running' AND token IS NOT NULL
    UNION ALL SELECT * FROM mail WHERE state NOT IN ('waiting', 'running')
) found
ORDER BY id + 0

-- name: log
SELECT * FROM jobyard.log_lines WHERE job_id = $job_id AND position >= $position ORDER BY position LIMIT $most
