-- name: by_ids
-- The || keeps the planner from an index that leads with the app.
SELECT {job} FROM unnest($ids::bigint[]) wanted (id),
LATERAL (SELECT * FROM jobyard.jobs WHERE id = wanted.id AND app || '' = $app LIMIT 1) j

-- name: args
SELECT args FROM jobyard.jobs WHERE id = ANY (ARRAY[$id::bigint])

-- name: leased
SELECT {job} FROM jobyard.jobs j WHERE j.app = $app AND j.token IS NOT NULL

-- name: overdue
SELECT id FROM jobyard.live_jobs WHERE app = $app AND deadline <= $now AND stop IS NULL ORDER BY deadline LIMIT $most

-- name: holders
SELECT k.*, j.id FROM ITEMS(unique_key text, type text, tenant text) k,
LATERAL (
    SELECT id FROM jobyard.live_jobs
    WHERE app = $app AND type = k.type AND coalesce(tenant, '') = k.tenant AND unique_key = k.unique_key LIMIT 2
) j

-- name: unfinished_runs
SELECT t.id, j.id FROM unnest($ids::bigint[]) t (id),
LATERAL (SELECT id FROM jobyard.live_jobs WHERE task_id = t.id LIMIT 1) j

-- name: new_ids
SELECT ARRAY(SELECT nextval('jobyard.job_ids') FROM generate_series(1, $count::integer))

-- name: starters
SELECT id, jobyard.starter_of(id, $app) FROM unnest($ids::bigint[]) id

-- name: insert
INSERT INTO jobyard.jobs (app, uuid, {columns})
SELECT $app, coalesce(uuid, jobyard.uuid_for(id)), {columns} FROM ITEMS(
    id bigint, uuid uuid, created_at timestamptz, type text, task text, task_id bigint, queue text, key text,
    tenant text, unique_key text, system boolean, started_by text, owner text, parent bigint, traceparent text,
    description text, labels jsonb, content jsonb, args json, args_bytes integer, slots integer, attempts integer,
    backoff_seconds float8, max_backoff_seconds float8, timeout_seconds float8, on_lost text, deadline timestamptz,
    priority smallint, run_at timestamptz, paused boolean, lane_tenant text, lane_role text, lane_position bigint,
    gate_keys text, debounce smallint,
    unmet integer, broken integer, awaited boolean, sequence integer, attempt integer, started_at timestamptz,
    is_child boolean,
    server text, error text, cancel jsonb, state text, reason text, due_at timestamptz, token bigint, server_id text,
    offer bigint, slots_taken integer, claiming boolean, finished_at timestamptz, duplicate_of bigint, removed text
) given

-- name: update
-- Here and below, a plain = would let PostgreSQL walk the whole primary key of a table that was empty when it was
-- last analyzed.
UPDATE jobyard.jobs j SET {assignments}, result = coalesce(u.result, j.result), args = coalesce(u.args, j.args),
    slots_taken = coalesce(u.slots_taken, j.slots_taken)
FROM ITEMS(
    id bigint, stored_state text, is_new_lease boolean, result json, args json, args_bytes integer, slots_taken integer,
    type text, deadline timestamptz, gate_keys text,
    priority smallint, run_at timestamptz, paused boolean, newest_only boolean, lane_tenant text, lane_role text,
    lane_position bigint, unmet integer, broken integer, awaited boolean, sequence integer, attempt integer,
    failures integer, losses integer, was_lost_ahead boolean, started_at timestamptz, server text, progress float8, progress_message text,
    log_bytes integer, error text, cancel jsonb, state text, reason text, due_at timestamptz, token bigint,
    server_id text, offer bigint, before_lease jsonb, claiming boolean, stop text, finished_at timestamptz,
    duplicate_of bigint, removed text, is_child boolean, flow jsonb
) u
WHERE j.id = ANY (ARRAY[u.id]) AND j.state = u.stored_state
RETURNING j.id, CASE WHEN u.is_new_lease AND u.token IS NOT NULL THEN j.args END AS args

-- name: start
UPDATE jobyard.live_jobs j SET {assignments}, state = 'running', reason = NULL
FROM ITEMS(
    id bigint, sequence integer, lane_role text, attempt integer, started_at timestamptz, server text,
    due_at timestamptz, token bigint, server_id text, offer bigint, slots_taken integer, before_lease jsonb,
    claiming boolean, stop text
) u
WHERE j.id = ANY (ARRAY[u.id])
RETURNING j.id, j.args

-- name: complete
UPDATE jobyard.jobs j SET {assignments}, state = 'completed', reason = NULL,
    token = NULL, before_lease = NULL, claiming = NULL, stop = NULL
FROM ITEMS(
    id bigint, sequence integer, lane_role text, progress float8, progress_message text, log_bytes integer,
    attempt integer, started_at timestamptz, server text, finished_at timestamptz, result json
) u
-- concat() keeps both partitions in the plan, and each run drops one. In a join to a single partition, PostgreSQL 18
-- scans the whole of it although enable_seqscan is off.
WHERE j.id = ANY (ARRAY[u.id]) AND j.state IN (concat('waiting'), concat('running'))
-- Only so that it runs in its order.
RETURNING j.id, NULL::json AS args

-- name: place
UPDATE jobyard.live_jobs j SET {assignments} FROM ITEMS(id bigint, lane_role text, reason text, due_at timestamptz) u
WHERE j.id = ANY (ARRAY[u.id])
