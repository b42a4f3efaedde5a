-- name: finished
SELECT id, app, finished_at FROM jobyard.finished_jobs WHERE tenant = $tenant AND id > $after ORDER BY id LIMIT $most

-- name: forget_met
-- Or a job of another tenant that has yet to run would keep them.
DELETE FROM jobyard.dependencies WHERE parent_id = ANY ($ids::bigint[]) AND standing = 'met'
