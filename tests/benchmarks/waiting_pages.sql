-- name: load
-- The rows are as the scheduler would write them. A lane's first job is ready, and the others are held.
INSERT INTO jobyard.live_jobs (
    id, uuid, created_at, run_at, due_at, app, type, queue, key, lane_role, lane_position, tenant, system, started_by,
    args, args_bytes, slots, attempts, backoff_seconds, max_backoff_seconds, on_lost, state, reason, priority, sequence,
    unmet, broken, awaited
)
SELECT id, jobyard.uuid_for(id), at, run_at, CASE WHEN NOT is_behind THEN coalesce(run_at, at) END, 'busy',
    CASE WHEN lane IS NULL THEN type ELSE 'post' END, CASE WHEN lane IS NOT NULL THEN 'ledger' END, 'account-' || lane,
    CASE WHEN is_behind THEN 'behind' WHEN lane IS NOT NULL THEN 'first' END, CASE WHEN lane IS NOT NULL THEN n + 1 END,
    'tenant-' || tenant, false, 'app:busy', json_build_object('order', n), 20, 1, 10, 5, 3600, 'retry', 'waiting',
    CASE WHEN is_behind THEN 'queue' WHEN run_at IS NOT NULL THEN 'scheduled' END, 50, 1, 0, 0, false
FROM (
    SELECT n, nextval('jobyard.job_ids') AS id, now() - interval '1 hour' * (2 - n::float8 / $jobs::integer) AS at,
        CASE WHEN {is_later} THEN now() + interval '1 day' + n * interval '1 second' END AS run_at,
        ({type})::text AS type, ({tenant})::integer AS tenant, ({lane})::integer AS lane, {is_behind} AS is_behind
    FROM generate_series(0, $jobs - 1) n
) numbered

-- name: add_starts
-- One for each tenant that has a job under the rate limit.
INSERT INTO jobyard.starts (app, limit_name, tenant, at, jobs, needed_until)
SELECT DISTINCT app, 'metered', tenant, now(), 1, now() + interval '1 day' FROM jobyard.live_jobs WHERE type = 'metered'

-- name: ask_for_recount
INSERT INTO jobyard.recount DEFAULT VALUES

-- name: is_counted
SELECT NOT EXISTS (SELECT FROM jobyard.recount)

-- name: to_explain
SELECT reason, max(id) FROM jobyard.live_jobs WHERE state = 'waiting' AND type <> 'sync' GROUP BY 1
