-- name: finished_jobs
-- Over the past day. The oldest tenth has a type, a tenant and a label that no later job has.
INSERT INTO jobyard.finished_jobs (
    id, uuid, created_at, due_at, started_at, finished_at, app, type, task, task_id, queue, key, tenant, system, started_by,
    description, labels, content, args, args_bytes, slots, attempts, backoff_seconds, max_backoff_seconds, on_lost,
    state, reason, error, priority, attempt, sequence, server, unmet, broken, awaited
)
SELECT id, jobyard.uuid_for(id), at - run - wait, at - run - wait, at - run, at, $app,
    CASE WHEN is_run THEN 'sync' WHEN is_old THEN 'kind_0' WHEN in_lane THEN 'post' ELSE 'kind_' || 1 + n % 19 END,
    CASE WHEN is_run THEN 'sync' END,
    CASE WHEN is_run THEN (SELECT id FROM jobyard.definitions WHERE app = $app AND kind = 'task' AND name = 'sync') END,
    CASE WHEN in_lane THEN 'ledger' END, CASE WHEN in_lane THEN 'account-' || n % 9973 END,
    CASE WHEN is_old THEN 'former' ELSE 'tenant-' || n % 499 END, false,
    CASE WHEN n % 1009 = 0 THEN 'http:someone' ELSE 'app:' || $app END,
    'Order ' || n, CASE WHEN is_old THEN '{"import": "first"}' WHEN n % 3 = 0 THEN jsonb_build_object('batch', (n / 1000)::text) END,
    CASE WHEN n % 5 = 0 THEN jsonb_build_object('name', 'Report ' || n % 4999) END,
    json_build_object('order', n), 20, 1, 10, 5, 3600, 'retry',
    CASE WHEN n % 97 = 0 THEN 'failed' WHEN n % 997 = 0 THEN 'skipped' ELSE 'completed' END,
    CASE WHEN n % 97 = 0 THEN 'error' WHEN n % 997 = 0 THEN 'dependency' END,
    CASE WHEN n % 97 = 0 THEN 'ConnectionError: the bank did not answer' END, 50, 1, 3, 'server-1', 0, 0, false
FROM (
    SELECT n, nextval('jobyard.job_ids') AS id, now() - interval '1 day' * (1 - n::float8 / $jobs::integer) - interval '1 minute' AS at,
        interval '10 ms' * 100 ^ random() AS wait, interval '100 ms' * 100 ^ random() AS run,
        n < $jobs / 10 AS is_old, n % 101 = 0 AS is_run, n % 7 = 0 AND n % 101 <> 0 AND n >= $jobs / 10 AS in_lane
    FROM generate_series(1, $jobs) n
) numbered

-- name: totals
INSERT INTO jobyard.totals (tenant, minute, app, system, started, queue_seconds, completed, failed, canceled)
SELECT coalesce(tenant, ''), date_trunc('minute', finished_at) AS minute, $app::text, false, count(*), count(*),
    count(*) FILTER (WHERE state = 'completed'), count(*) FILTER (WHERE state = 'failed'), 0
FROM jobyard.finished_jobs WHERE app = $app AND tenant IS NOT NULL GROUP BY minute, ROLLUP (tenant) ORDER BY minute
ON CONFLICT DO NOTHING

-- name: spike
-- The newest jobs have failed, for three causes.
WITH failed AS (
    UPDATE jobyard.finished_jobs SET state = 'failed', reason = 'error', task = NULL, task_id = NULL, type = 'kind_' || 7 + id % 3,
        error = (ARRAY['KeyError', 'OSError', 'ValueError'])[1 + id % 3] || ': order ' || id
    WHERE id > (SELECT max(id) FROM jobyard.finished_jobs) - $jobs RETURNING *
)
INSERT INTO jobyard.attempts (job_id, sequence, attempt, server, started_at, finished_at, outcome, error, traceback)
SELECT id, 2, 1, server, started_at, finished_at, 'failed', error,
    E'Traceback (most recent call last):\n' || repeat(E'  File "/app/busy/orders.py", line 7, in work\n    post(order)\n', 10) || error
FROM failed

-- name: leave_uncounted
-- As an upgrade leaves it.
UPDATE jobyard.uncounted_past SET below_id = (SELECT max(id) + 1 FROM jobyard.finished_jobs)

-- name: is_counted
SELECT below_id = 0 AND NOT EXISTS (SELECT FROM jobyard.new_failures) FROM jobyard.uncounted_past
