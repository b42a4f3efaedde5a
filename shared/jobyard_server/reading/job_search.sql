-- name: newest
SELECT id FROM jobyard.all_jobs WHERE {id} BETWEEN $lowest AND $highest AND {where} ORDER BY {order} DESC LIMIT $most

-- name: finished_ids
-- A job draws its id within moments of its creation, so an hour at each end of the span holds the outermost ids.
-- The sums keep PostgreSQL from looking for them in the order of the ids.
SELECT
    CASE WHEN $since::timestamptz IS NULL THEN (SELECT min(id) FROM jobyard.finished_jobs) ELSE (
        SELECT min(id + 0) FROM jobyard.finished_jobs WHERE created_at >= $since
            AND created_at < (SELECT min(created_at) FROM jobyard.finished_jobs WHERE created_at >= $since) + interval '1 hour'
    ) END AS lowest,
    CASE WHEN $until::timestamptz IS NULL THEN (SELECT max(id) FROM jobyard.finished_jobs) ELSE (
        SELECT max(id + 0) FROM jobyard.finished_jobs WHERE created_at < $until
            AND created_at > (SELECT max(created_at) FROM jobyard.finished_jobs WHERE created_at < $until) - interval '1 hour'
    ) END AS highest

-- name: count
SELECT count(*) FROM (SELECT FROM jobyard.all_jobs WHERE {where} LIMIT $most) matches
