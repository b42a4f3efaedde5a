-- name: apps_with_overdue_jobs
SELECT name AS app FROM jobyard.apps a
WHERE EXISTS (SELECT FROM jobyard.live_jobs WHERE app = a.name AND deadline <= now())

-- name: delete_audit_records
DELETE FROM jobyard.audit WHERE id = ANY (ARRAY(
    SELECT id FROM jobyard.audit WHERE at < now() - $retention::interval LIMIT $most
)) RETURNING 1
