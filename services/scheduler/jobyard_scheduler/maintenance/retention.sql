-- name: old_jobs
SELECT id, state, task_id, finished_at FROM jobyard.finished_jobs
WHERE app = $app AND type = $type AND finished_at >= $at AND finished_at < now() - $retention::interval
    AND finished_at <= $counted_until AND (finished_at > $at OR id > $id)
ORDER BY finished_at, id LIMIT $most

-- name: old_runs
SELECT id, state, task_id, finished_at FROM jobyard.finished_jobs
WHERE task_id = $task_id AND finished_at >= $at AND finished_at < now() - $retention::interval
    AND finished_at <= $counted_until AND (finished_at > $at OR id > $id)
ORDER BY finished_at, id LIMIT $most

-- name: not_kept
SELECT jobyard.not_kept($app, $ids::bigint[])

-- name: delete
-- One that has been retried since it was read has gone from this table, or has ended later.
WITH deleted AS (
    DELETE FROM jobyard.finished_jobs f
    WHERE id = ANY ($ids::bigint[]) AND (finished_at <= $latest) IS true AND token IS NULL AND lane_role IS NULL AND NOT EXISTS (
        SELECT FROM jobyard.dependencies d
        WHERE parent_id = f.id AND (
            SELECT finished_at IS NULL OR lane_role IS NOT NULL FROM jobyard.jobs WHERE id = d.job_id LIMIT 1
        ) OFFSET 0
    )
    RETURNING f.id
), attempts AS (
    DELETE FROM jobyard.attempts WHERE job_id = ANY (ARRAY(SELECT id FROM deleted))
), dependencies AS (
    DELETE FROM jobyard.dependencies WHERE job_id = ANY (ARRAY(SELECT id FROM deleted))
), log_lines AS (
    DELETE FROM jobyard.log_lines WHERE job_id = ANY (ARRAY(SELECT id FROM deleted))
)
SELECT ARRAY(SELECT id FROM deleted)

-- name: any_needed
SELECT EXISTS (
    SELECT FROM jobyard.dependencies d WHERE parent_id = ANY ($ids::bigint[])
        AND EXISTS (SELECT FROM jobyard.live_jobs WHERE id = d.job_id OFFSET 0)
)
