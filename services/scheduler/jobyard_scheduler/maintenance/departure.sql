-- name: finished
SELECT id, app, finished_at FROM jobyard.finished_jobs WHERE tenant = $tenant AND id > $after ORDER BY id LIMIT $most

-- name: forget_met
-- Or a job of another tenant that has yet to run would keep them.
DELETE FROM jobyard.dependencies WHERE parent_id = ANY ($ids::bigint[]) AND standing = 'met'

-- name: disown
-- Or an unfinished flow of another tenant would keep them, and a retry of that flow would make them anew.
UPDATE jobyard.children SET is_own = false, job = NULL WHERE job_id = ANY ($ids::bigint[]) AND is_own AND state <> 'open'
