-- name: newest
SELECT created_at, id FROM jobyard.all_jobs WHERE {where} ORDER BY {order} DESC, id DESC LIMIT $most

-- name: horizon
SELECT created_at FROM jobyard.finished_jobs WHERE created_at <= coalesce($until::timestamptz, 'infinity')
ORDER BY created_at DESC OFFSET $jobs LIMIT 1
