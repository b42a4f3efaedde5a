-- name: finished
SELECT id, app, finished_at FROM jobyard.finished_jobs WHERE tenant = $tenant AND id > $after ORDER BY id LIMIT $most

-- name: forget_met
-- Otherwise another tenant's job that depends on them, and has yet to run, would keep them from being deleted.
DELETE FROM jobyard.dependencies WHERE parent_id = ANY ($ids::bigint[]) AND standing = 'met'

-- name: disown
-- Otherwise another tenant's unfinished flow would keep them from being deleted, and its retry would make them anew.
UPDATE jobyard.children SET is_own = false, job = NULL WHERE job_id = ANY ($ids::bigint[]) AND is_own AND state <> 'open'
