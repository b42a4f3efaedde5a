-- name: by_ids
-- In the order given. The || keeps the planner from an index that leads with the app.
SELECT {job} FROM unnest($ids::bigint[]) wanted (id),
LATERAL (SELECT * FROM jobyard.jobs WHERE id = wanted.id AND app || '' = $app LIMIT 1) j

-- name: leased
SELECT {job} FROM jobyard.jobs j WHERE j.app = $app AND j.token IS NOT NULL

-- name: overdue
SELECT {job} FROM jobyard.live_jobs j
WHERE j.app = $app AND j.deadline <= $now AND j.stop IS NULL
ORDER BY j.deadline LIMIT $most

-- name: bucket_heads
-- Skips through the index from one bucket to the next, after the given one.
WITH RECURSIVE heads (type, queue, slots, priority, newest_only, tenant, due_at, id) AS (
    SELECT $type::text COLLATE "C", $queue::text COLLATE "C", $slots::integer, $priority::smallint,
        $newest_only::boolean, $tenant::text COLLATE "C", NULL::timestamptz, NULL::bigint
    UNION ALL
    SELECT next.* FROM heads, LATERAL (
        SELECT type, coalesce(queue, ''), slots, priority, newest_only, coalesce(tenant, ''), due_at, id
        FROM jobyard.live_jobs
        WHERE app = $app AND state = 'waiting' AND due_at IS NOT NULL
            AND (type, coalesce(queue, ''), slots, priority, newest_only, coalesce(tenant, ''), due_at)
                > (heads.type, heads.queue, heads.slots, heads.priority, heads.newest_only, heads.tenant, 'infinity')
        ORDER BY 1, 2, 3, 4, 5, 6, 7, 8 LIMIT 1
    ) next
)
SELECT * FROM heads WHERE id IS NOT NULL LIMIT $most

-- name: fronts
WITH line AS NOT MATERIALIZED (
    SELECT * FROM jobyard.live_jobs WHERE app = $app AND state = 'waiting' AND due_at IS NOT NULL
)
SELECT {job}
FROM unnest(
    $type::text[], $queue::text[], $slots::integer[], $priority::smallint[], $newest_only::boolean[],
    $tenant::text[], $due_at::timestamptz[], $id::bigint[]
) b (type, queue, slots, priority, newest_only, tenant, due_at, id),
LATERAL (
    (SELECT * FROM line l
     WHERE (l.type, coalesce(l.queue, ''), l.slots, l.priority, l.newest_only, coalesce(l.tenant, ''))
         = (b.type, b.queue, b.slots, b.priority, b.newest_only, b.tenant)
         AND (l.due_at, l.id) >= (b.due_at, b.id) AND l.due_at <= $now
     ORDER BY l.due_at, l.id LIMIT $most)
    UNION ALL
    (SELECT * FROM line l
     WHERE (l.type, coalesce(l.queue, ''), l.slots, l.priority, l.newest_only, coalesce(l.tenant, ''))
         = (b.type, b.queue, b.slots, b.priority, b.newest_only, b.tenant)
         AND l.due_at > $now
     ORDER BY l.due_at, l.id LIMIT 1)
    LIMIT $most
) j

-- name: new_ids
SELECT array_agg(nextval('jobyard.job_ids')) FROM generate_series(1, $count::integer)

-- name: twins
SELECT k.*, j.id
FROM unnest($types::text[], $tenants::text[], $unique_keys::text[]) k (type, tenant, unique_key),
LATERAL (
    SELECT id FROM jobyard.live_jobs
    WHERE app = $app AND type = k.type AND coalesce(tenant, '') = k.tenant AND unique_key = k.unique_key
    LIMIT 1
) j

-- name: unfinished_runs
SELECT t.id, j.id FROM unnest($ids::bigint[]) t (id),
LATERAL (SELECT id FROM jobyard.live_jobs WHERE task_id = t.id LIMIT 1) j

-- name: starters
SELECT id, jobyard.starter_of(id, $app) FROM unnest($ids::bigint[]) id

-- name: insert
INSERT INTO jobyard.jobs (
    app, uuid, id, created_at, type, task, task_id, queue, key, tenant, unique_key, system, started_by, owner, parent,
    traceparent, description, labels, content, args, args_bytes, slots, attempts, backoff_seconds,
    max_backoff_seconds, timeout_seconds, on_lost, deadline, state, reason, priority, run_at, due_at, sequence,
    finished_at, cancel, duplicate_of, error, lane_tenant, lane_role, lane_position, unmet, broken, awaited,
    attempt, token, server_id, server, offer, started_at, slots_taken, claiming
)
SELECT $app, coalesce(given.uuid, jobyard.uuid_for(given.id)), given.id, created_at, type, task, task_id, queue, key, tenant,
    unique_key, system, started_by, owner, parent, traceparent, description, labels, content, args, args_bytes, slots,
    attempts, backoff_seconds, max_backoff_seconds, timeout_seconds, on_lost, deadline, state, reason, priority, run_at,
    due_at, sequence, finished_at, cancel, duplicate_of, error, lane_tenant, lane_role, lane_position, unmet, broken, awaited,
    attempt, token, server_id, server, offer, started_at, slots_taken, claiming
FROM ITEMS(
    id bigint, uuid uuid, created_at timestamptz, type text, task text, task_id bigint, queue text, key text,
    tenant text, unique_key text, system boolean, started_by text, owner text, parent bigint, traceparent text,
    description text, labels jsonb, content jsonb, args json, args_bytes integer, slots integer, attempts integer,
    backoff_seconds float8, max_backoff_seconds float8, timeout_seconds float8, on_lost text, deadline timestamptz,
    state text, reason text, priority smallint, run_at timestamptz, due_at timestamptz, sequence integer,
    finished_at timestamptz, cancel jsonb, duplicate_of bigint, error text, lane_tenant text, lane_role text, lane_position bigint,
    unmet integer, broken integer, awaited boolean, attempt integer, token bigint, server_id text, server text,
    offer bigint, started_at timestamptz, slots_taken integer, claiming boolean
) given

-- name: update
-- Here and below, a plain = would let PostgreSQL walk the whole primary key of a table that was empty when it was
-- last analyzed.
UPDATE jobyard.jobs j SET
    state = u.state, reason = u.reason, priority = u.priority, run_at = u.run_at, due_at = u.due_at,
    newest_only = u.newest_only, attempt = u.attempt, failures = u.failures, losses = u.losses,
    sequence = u.sequence, token = u.token, server_id = u.server_id, server = u.server, offer = u.offer,
    started_at = u.started_at, finished_at = u.finished_at, progress = u.progress,
    progress_message = u.progress_message, log_bytes = u.log_bytes, stop = u.stop, cancel = u.cancel,
    duplicate_of = u.duplicate_of, error = u.error, result = coalesce(u.result, j.result),
    slots_taken = u.slots_taken, claiming = u.claiming, paused = u.paused, lane_role = u.lane_role,
    lane_tenant = u.lane_tenant, lane_position = u.lane_position,
    removed = u.removed, unmet = u.unmet, broken = u.broken, awaited = u.awaited
FROM ITEMS(
    id bigint, stored_state text, handed_over boolean, state text, reason text, priority smallint,
    run_at timestamptz, due_at timestamptz, newest_only boolean, attempt integer, failures integer, losses integer,
    sequence integer, token bigint, server_id text, server text, offer bigint, started_at timestamptz,
    finished_at timestamptz, progress float8, progress_message text, log_bytes integer, stop text, cancel jsonb,
    duplicate_of bigint, error text, result json, slots_taken integer, claiming boolean, paused boolean,
    lane_tenant text, lane_role text, lane_position bigint, removed text, unmet integer, broken integer, awaited boolean
) u
WHERE j.id = ANY (ARRAY[u.id]) AND j.state = u.stored_state
RETURNING j.id, CASE WHEN u.handed_over THEN j.args END AS args

-- name: start
UPDATE jobyard.live_jobs j SET
    state = 'running', reason = NULL, started_at = $now, progress = NULL, progress_message = NULL,
    sequence = u.sequence, attempt = u.attempt, token = u.token, server_id = u.server_id, server = u.server,
    offer = u.offer, slots_taken = u.slots_taken, claiming = u.claiming,
    -- It may have been released within this turn.
    due_at = coalesce(j.due_at, j.run_at, j.created_at), lane_role = CASE WHEN j.lane_role IS NOT NULL THEN 'first' END
FROM ITEMS(
    id bigint, sequence integer, attempt integer, token bigint, server_id text, server text, offer bigint,
    slots_taken integer, claiming boolean
) u
WHERE j.id = ANY (ARRAY[u.id])
RETURNING j.id, j.args

-- name: complete
UPDATE jobyard.jobs j SET
    state = 'completed', finished_at = $now, token = NULL, stop = NULL, cancel = NULL, error = NULL,
    lane_role = NULL, claiming = NULL,
    sequence = u.sequence, result = u.result, progress = u.progress, progress_message = u.progress_message,
    log_bytes = u.log_bytes, started_at = u.started_at
FROM ITEMS(
    id bigint, sequence integer, result json, progress float8, progress_message text, log_bytes integer,
    started_at timestamptz
) u
WHERE j.id = ANY (ARRAY[u.id]) AND j.state = 'running'
-- Only so that it runs before the inserts, whose unique keys it may free.
RETURNING j.id, NULL::json AS args

-- name: place
UPDATE jobyard.live_jobs j SET due_at = u.due_at, reason = u.reason, lane_role = u.lane_role
FROM ITEMS(id bigint, due_at timestamptz, reason text, lane_role text) u
WHERE j.id = ANY (ARRAY[u.id])

-- name: add_dependencies
INSERT INTO jobyard.dependencies (job_id, parent_id, standing, always)
SELECT * FROM ITEMS(job_id bigint, parent_id bigint, standing text, always boolean) d
