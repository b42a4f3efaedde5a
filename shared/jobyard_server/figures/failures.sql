-- name: take
WITH taken AS (
    DELETE FROM jobyard.new_failures WHERE id = ANY (ARRAY(SELECT id FROM jobyard.new_failures ORDER BY id LIMIT $most))
    RETURNING *
)
SELECT f.*, f.ending IS NOT NULL AS has_ended, a.error, a.traceback,
    coalesce(f.ending, CASE a.outcome WHEN 'timed_out' THEN 'timeout' WHEN 'lost' THEN 'lost' ELSE 'error' END) AS reason
FROM taken f LEFT JOIN LATERAL (
    SELECT * FROM jobyard.attempts WHERE job_id = f.job_id AND sequence <= f.sequence ORDER BY sequence DESC LIMIT 1
) a ON a.finished_at = f.at

-- name: add_to_groups
-- Failures come in no order of time, because those from before an upgrade are counted beside new ones.
INSERT INTO jobyard.error_groups AS old (
    id, tenant, app, type, system, exception, place, failures, first_at, first_release, last_at, last_release,
    last_job_id, last_sequence
)
SELECT DISTINCT ON (group_id, scope) group_id, scope, app, type, system, exception, place, count(*) OVER all_of_them,
    first_value(at) OVER all_of_them, first_value(release) OVER all_of_them, at, release, job_id, sequence
FROM ITEMS(
    job_id bigint, sequence integer, at timestamptz, app text, type text, tenant text, system boolean, release text,
    group_id text, exception text, place text
) given, LATERAL (VALUES (''), (tenant)) scopes (scope)
WHERE scope IS NOT NULL
WINDOW all_of_them AS (PARTITION BY group_id, scope ORDER BY at ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)
ORDER BY group_id, scope, at DESC, job_id DESC
ON CONFLICT (id, tenant) DO UPDATE SET
    failures = old.failures + excluded.failures,
    (first_at, first_release) = (
        SELECT * FROM (VALUES (old.first_at, old.first_release), (excluded.first_at, excluded.first_release)) each
        ORDER BY 1 LIMIT 1
    ),
    (last_at, last_job_id, last_sequence, last_release, place) = (
        SELECT * FROM (VALUES
            (old.last_at, old.last_job_id, old.last_sequence, old.last_release, old.place),
            (excluded.last_at, excluded.last_job_id, excluded.last_sequence, excluded.last_release, excluded.place)
        ) each ORDER BY 1 DESC, 2 DESC LIMIT 1
    )

-- name: note_latest
INSERT INTO jobyard.job_errors AS old (job_id, group_id, failed_at)
SELECT DISTINCT ON (job_id) * FROM ITEMS(job_id bigint, group_id text, at timestamptz) given ORDER BY job_id, at DESC
ON CONFLICT (job_id) DO UPDATE SET group_id = excluded.group_id, failed_at = excluded.failed_at
WHERE excluded.failed_at >= old.failed_at

-- name: counts
SELECT jobyard.period_of(at), app, system, tenant, name, measure::"char", 0::smallint, count(*)
FROM ITEMS(at timestamptz, app text, type text, tenant text, system boolean, has_ended boolean, group_id text) given,
LATERAL (VALUES (type, CASE WHEN has_ended THEN 'f' ELSE 't' END), (group_id, 'e')) counted (name, measure)
GROUP BY 1, 2, 3, 4, 5, 6
