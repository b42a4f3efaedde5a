-- name: old_jobs
SELECT id, state = 'completed' AND flow IS NULL AS is_final, task_id, finished_at FROM jobyard.finished_jobs
WHERE app = $app AND type = $type AND finished_at >= $at AND finished_at < now() - $retention::interval
    AND finished_at <= $counted_until AND (finished_at > $at OR id > $id)
ORDER BY finished_at, id LIMIT $most

-- name: old_runs
SELECT id, state = 'completed' AND flow IS NULL AS is_final, task_id, finished_at FROM jobyard.finished_jobs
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
    ) AND (flow ? 'winds_down') IS NOT true AND NOT (is_child AND (
        EXISTS (SELECT FROM jobyard.children WHERE job_id = f.id AND NOT is_own AND state = 'open' OFFSET 0)
        OR EXISTS (
            SELECT FROM jobyard.children c WHERE job_id = f.id AND is_own
                AND (SELECT finished_at IS NULL OR flow ? 'winds_down' FROM jobyard.jobs WHERE id = c.flow_id LIMIT 1) OFFSET 0
        )
    ))
    RETURNING f.id, f.flow IS NOT NULL AS is_flow
), flows AS (
    INSERT INTO jobyard.deleted_flows
    SELECT id FROM deleted WHERE is_flow OR EXISTS (SELECT FROM jobyard.signals WHERE job_id = deleted.id OFFSET 0)
    ON CONFLICT DO NOTHING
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
