-- name: fence
-- A migration locks this table first. Reading it before any other keeps the two from waiting for each other.
SELECT NULL::bigint AS id, NULL::json AS args FROM (SELECT FROM jobyard.migrations LIMIT 1) first,
    jobyard.fence({lock}, $key, {schema_version}, $app, $epoch, $server_epoch, $version, $finished::bigint[])

-- name: add_starts
INSERT INTO jobyard.starts (app, limit_name, tenant, key, at, jobs, needed_until)
SELECT $app, * FROM ITEMS(limit_name text, tenant text, key text, at timestamptz, jobs integer, needed_until timestamptz) given

-- name: add_events
INSERT INTO jobyard.outbox (app, at, events) VALUES ($app, $now, $events)

-- name: add_attempts
INSERT INTO jobyard.attempts (finished_at, job_id, sequence, attempt, server, started_at, outcome, error, traceback)
SELECT $now::timestamptz, * FROM ITEMS(
    id bigint, sequence integer, attempt integer, server text, started_at timestamptz, outcome text, error text,
    traceback text
) given

-- name: add_failures
INSERT INTO jobyard.new_failures (at, app, job_id, sequence, type, tenant, system, ending, release)
SELECT $now::timestamptz, $app, job_id, sequence, type, tenant, system, ending,
    coalesce((SELECT s.release FROM jobyard.servers s WHERE s.id = server_id), release)
FROM ITEMS(
    job_id bigint, sequence integer, type text, tenant text, system boolean, ending text, server_id text, release text
) given

-- name: add_log_lines
INSERT INTO jobyard.log_lines (job_id, position, attempt, at, level, logger, message)
SELECT * FROM ITEMS(
    job_id bigint, position integer, attempt integer, at timestamptz, level text, logger text, message text
) given

-- name: add_totals
INSERT INTO jobyard.totals AS old (minute, app, tenant, system, started, queue_seconds, completed, failed, canceled)
SELECT date_trunc('minute', $now::timestamptz), $app, * FROM ITEMS(
    tenant text, system boolean, started bigint, queue_seconds float8, completed bigint, failed bigint,
    canceled bigint
) given
ON CONFLICT (tenant, minute, app, system) DO UPDATE SET
    started = old.started + excluded.started, queue_seconds = old.queue_seconds + excluded.queue_seconds,
    completed = old.completed + excluded.completed, failed = old.failed + excluded.failed,
    canceled = old.canceled + excluded.canceled

-- name: add_averages
INSERT INTO jobyard.averages (app, name, as_of, queue_seconds, run_seconds)
-- numeric, because an average that decays toward zero would underflow a float.
SELECT $app, s.name, coalesce(old.as_of, date_trunc('second', $now::timestamptz)),
    round(coalesce(old.queue_seconds::numeric * (queue -> 1)::numeric + (queue -> 2)::numeric,
        (queue -> 0)::numeric, old.queue_seconds::numeric), 9),
    round(coalesce(old.run_seconds::numeric * (run -> 1)::numeric + (run -> 2)::numeric,
        (run -> 0)::numeric, old.run_seconds::numeric), 9)
FROM (
    SELECT a ->> 0 AS name, nullif(a -> 1, 'null') AS queue, nullif(a -> 2, 'null') AS run
    FROM jsonb_array_elements($averages) a
) s LEFT JOIN LATERAL (
    SELECT * FROM jobyard.averages WHERE app = $app AND name = s.name ORDER BY as_of DESC LIMIT 1
) old ON true
ON CONFLICT (app, name, as_of) DO UPDATE SET
    as_of = date_trunc('second', $now::timestamptz), queue_seconds = excluded.queue_seconds,
    run_seconds = excluded.run_seconds
