-- name: apps_with_overdue_jobs
SELECT name AS app FROM jobyard.apps a
WHERE EXISTS (SELECT FROM jobyard.live_jobs WHERE app = a.name AND deadline <= now())

-- name: delete_jobs
WITH unneeded AS NOT MATERIALIZED (
    SELECT * FROM jobyard.finished_jobs f
    WHERE token IS NULL AND lane_role IS NULL AND NOT EXISTS (
        SELECT FROM jobyard.dependencies d JOIN jobyard.live_jobs j ON j.id = d.job_id WHERE d.parent_id = f.id
    )
), old AS (
    SELECT j.id FROM jsonb_each_text($types) t (type, seconds), LATERAL (
        SELECT id FROM unneeded
        WHERE app = $app AND type = t.type AND finished_at < now() - make_interval(secs => t.seconds::float8)
            AND NOT $tasks::jsonb ? coalesce(task_id::text, '')
        ORDER BY finished_at LIMIT $most
    ) j
    UNION ALL
    SELECT j.id FROM jsonb_each_text($tasks) t (task_id, seconds), LATERAL (
        SELECT id FROM unneeded
        WHERE task_id = t.task_id::bigint AND finished_at < now() - make_interval(secs => t.seconds::float8)
        ORDER BY finished_at LIMIT $most
    ) j
    LIMIT $most
), attempts AS (
    DELETE FROM jobyard.attempts WHERE job_id = ANY (ARRAY(SELECT id FROM old))
), dependencies AS (
    DELETE FROM jobyard.dependencies WHERE job_id = ANY (ARRAY(SELECT id FROM old))
), log_lines AS (
    DELETE FROM jobyard.log_lines WHERE job_id = ANY (ARRAY(SELECT id FROM old))
)
DELETE FROM jobyard.finished_jobs WHERE id = ANY (ARRAY(SELECT id FROM old)) RETURNING 1

-- name: delete_audit_records
DELETE FROM jobyard.audit WHERE id = ANY (ARRAY(
    SELECT id FROM jobyard.audit WHERE at < now() - $retention::interval LIMIT $most
)) RETURNING 1
