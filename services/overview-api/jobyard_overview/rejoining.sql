-- name: queues
-- A retried flow retries the children of its last call, or of the `run_all` that it is rerun from. So do its child flows.
-- One whose undo has begun starts over instead.
WITH RECURSIVE retried (root, id) AS (
    SELECT id, id FROM jobyard.all_jobs WHERE {where} AND EXISTS (SELECT FROM jobyard.calls WHERE job_id = all_jobs.id OFFSET 0)
    UNION
    SELECT root, child.job_id FROM retried r,
    LATERAL (
        SELECT CASE WHEN r.id = r.root AND $from_step::text IS NOT NULL THEN (
            SELECT CASE WHEN kind = 'run_all' THEN position END FROM jobyard.calls
            WHERE job_id = r.id AND name = $from_step ORDER BY position LIMIT 1
        ) ELSE (SELECT position FROM jobyard.calls WHERE job_id = r.id ORDER BY position DESC LIMIT 1) END AS position
        FROM jobyard.jobs WHERE id = r.id AND (flow ? 'has_begun_undo') IS NOT true LIMIT 1
    ) call,
    LATERAL (
        SELECT job_id FROM jobyard.children
        WHERE flow_id = r.id AND position = call.position AND state NOT IN ('open', 'completed') OFFSET 0
    ) child
)
SELECT DISTINCT root, queue FROM retried r,
LATERAL (SELECT queue, lane_role FROM jobyard.finished_jobs WHERE id = r.id LIMIT 1) job
WHERE r.id <> root AND queue IS NOT NULL AND lane_role IS NULL
