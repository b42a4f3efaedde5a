-- name: advance
WITH cursors AS MATERIALIZED (
    SELECT name AS app, coalesce(
        (SELECT at FROM jobyard.counted_until WHERE app = a.name), (SELECT until FROM jobyard.uncounted_past LIMIT 1)
    ) AS after
    FROM jobyard.apps a
), steps AS (
    SELECT app, after, least(last, first + interval '10 seconds') AS until, last > first + interval '10 seconds' AS has_more
    FROM cursors p, LATERAL (
        SELECT min(first.finished_at) AS first, max((
            SELECT max(finished_at) FROM jobyard.finished_jobs WHERE app = p.app AND type = d.name
        )) AS last
        FROM jobyard.definitions d, LATERAL (
            SELECT finished_at FROM jobyard.finished_jobs WHERE app = p.app AND type = d.name AND finished_at > p.after
            ORDER BY finished_at LIMIT 1
        ) first
        WHERE d.app = p.app AND d.kind = 'type'
    ) uncounted
    WHERE last IS NOT NULL
), advanced AS (
    INSERT INTO jobyard.counted_until (app, at) SELECT app, until FROM steps ON CONFLICT (app) DO UPDATE SET at = excluded.at
)
SELECT * FROM steps

-- name: recent
SELECT j.* FROM unnest($app::text[], $after::timestamptz[], $until::timestamptz[]) step (app, after, until),
LATERAL (SELECT name FROM jobyard.definitions WHERE app = step.app AND kind = 'type' OFFSET 0) d,
LATERAL (
    SELECT * FROM jobyard.finished_jobs
    WHERE app = step.app AND type = d.name AND finished_at > step.after AND finished_at <= step.until OFFSET 0
) j

-- name: step_back
-- As far as so many finished jobs, or so many attempts.
UPDATE jobyard.uncounted_past new SET below_id = greatest(
    (SELECT id FROM jobyard.finished_jobs WHERE id < old.below_id ORDER BY id DESC OFFSET $most LIMIT 1),
    (SELECT job_id FROM jobyard.attempts WHERE job_id < old.below_id ORDER BY job_id DESC OFFSET $most LIMIT 1),
    0
)
FROM (SELECT below_id FROM jobyard.uncounted_past LIMIT 1) old WHERE old.below_id > 0
RETURNING new.below_id AS from_id, old.below_id, new.until

-- name: past
SELECT * FROM jobyard.finished_jobs WHERE id >= $from_id AND id < $below_id
    AND (finished_at BETWEEN now() - interval '31 days' AND $until) IS true

-- name: past_failures
INSERT INTO jobyard.new_failures (at, app, job_id, sequence, type, tenant, system, ending)
SELECT * FROM (
    SELECT a.finished_at AS at, j.app, j.id, a.sequence, j.type, j.tenant, j.system, NULL
    FROM jobyard.attempts a, LATERAL (SELECT * FROM jobyard.jobs WHERE id = a.job_id LIMIT 1) j
    WHERE a.job_id >= $from_id AND a.job_id < $below_id AND a.outcome IN ('failed', 'timed_out', 'lost')
        AND NOT (j.state IN ('failed', 'timed_out') AND j.finished_at = a.finished_at)
    UNION ALL
    SELECT finished_at, app, id, sequence, type, tenant, system, coalesce(reason, 'error') FROM jobyard.finished_jobs
    WHERE id >= $from_id AND id < $below_id AND (state IN ('failed', 'timed_out')) IS true
) failures
WHERE (at BETWEEN now() - interval '31 days' AND $until) IS true

-- name: counts
-- Jobs that are alike are counted together first, which under load leaves few rows for the rest.
WITH alike AS (
    SELECT date_bin('5 minutes', finished_at, 'epoch') AS at, app, system, tenant, type,
        jobyard.bin_of(started_at - greatest(due_at, created_at)) AS wait,
        jobyard.bin_of(finished_at - started_at + coalesce((flow -> 'ran_seconds')::float8, 0) * interval '1 s') AS run,
        count(*)
    FROM ({jobs}) j WHERE state = 'completed' GROUP BY 1, 2, 3, 4, 5, 6, 7
)
SELECT jobyard.period_of(at), app, system, tenant, type, 'w'::"char", wait, sum(count)::bigint FROM alike GROUP BY 1, 2, 3, 4, 5, 7
UNION ALL
SELECT jobyard.period_of(at), app, system, tenant, type, 'r'::"char", run, sum(count)::bigint FROM alike GROUP BY 1, 2, 3, 4, 5, 7
