-- name: open
SELECT clock_timestamp() AS now, (SELECT version FROM jobyard.apps WHERE name = $app), latest.*, arrived.*,
    {epoch} AS epoch, pg_snapshot_xmax(pg_current_snapshot()) AS unseen_from,
    ARRAY(SELECT pg_snapshot_xip(pg_current_snapshot())) AS unseen,
    ARRAY(SELECT job_id FROM jobyard.unsettled WHERE app = $app LIMIT 1000) AS unsettled,
    ARRAY(SELECT nextval('jobyard.job_ids') FROM generate_series(1, $new_jobs::integer)) AS new_ids,
    EXISTS (
        SELECT FROM unnest($callers::text[], $keys::text[]) k (caller, key),
        LATERAL (SELECT FROM jobyard.receipts WHERE app = $app AND caller = k.caller AND key = k.key LIMIT 1) r
    ) AS has_repeats
FROM (
    SELECT min(id) AS lowest_id, max(id) AS highest_id FROM (
        SELECT id FROM jobyard.inbox
        WHERE app = $app AND transaction >= (SELECT CASE WHEN {epoch} = $epoch THEN $unseen_from::xid8 ELSE '0' END)
        UNION ALL
        SELECT id FROM unnest($unseen::xid8[]) unseen,
        LATERAL (SELECT id FROM jobyard.inbox WHERE app = $app AND transaction = unseen OFFSET 0) entries
        -- Without this, min and max may walk the whole primary key.
        OFFSET 0
    ) ids
) arrived
LEFT JOIN (SELECT serial, at FROM jobyard.journal WHERE app = $app ORDER BY serial DESC LIMIT 1) latest ON true

-- name: entries
SELECT serial, at, entry FROM jobyard.journal WHERE app = $app AND serial >= $since ORDER BY serial

-- name: add_entry
INSERT INTO jobyard.journal (app, serial, at, entry) VALUES ($app, $serial, $now, $entry)

-- name: add_events
INSERT INTO jobyard.outbox (app, at, events) VALUES ($app, $now, $events)

-- name: add_attempts
INSERT INTO jobyard.attempts (finished_at, job_id, sequence, attempt, server, started_at, outcome, error, traceback)
SELECT $now::timestamptz, * FROM ITEMS(
    job_id bigint, sequence integer, attempt integer, server text, started_at timestamptz, outcome text, error text,
    traceback text
) given

-- name: add_failures
INSERT INTO jobyard.new_failures (at, app, job_id, sequence, type, tenant, system, release, ending)
SELECT $now::timestamptz, $app, * FROM ITEMS(
    job_id bigint, sequence integer, type text, tenant text, system boolean, release text, ending text
) given

-- name: add_log_lines
INSERT INTO jobyard.log_lines (job_id, position, attempt, at, level, logger, message)
SELECT * FROM ITEMS(
    job_id bigint, position integer, attempt integer, at timestamptz, level text, logger text, message text
) given

-- name: add_receipts
INSERT INTO jobyard.receipts (app, created_at, caller, key, ids, existing)
SELECT $app, $now, caller, key, ids::bigint[], existing::integer[]
FROM ITEMS(key text, caller text, ids text, existing text) given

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

-- name: starts
SELECT limit_name, tenant, at, jobs FROM jobyard.starts WHERE app = $app ORDER BY limit_name, at

-- name: add_starts
INSERT INTO jobyard.starts (app, at, limit_name, tenant, jobs, needed_until)
SELECT $app, $now, s ->> 0, s ->> 1, (s -> 2)::integer, (s ->> 3)::timestamptz FROM jsonb_array_elements($starts) s
