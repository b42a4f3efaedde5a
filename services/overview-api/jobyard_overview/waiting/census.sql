-- name: needs_recount
SELECT EXISTS (SELECT FROM jobyard.recount)

-- name: counts
SELECT app, placement, jobs, type, queue, slots, priority, newest_only, system FROM jobyard.{source}
WHERE app = ANY ($apps) AND jobs > 0

-- name: timed
SELECT count(*), {kind} FROM (
    SELECT * FROM jobyard.live_jobs WHERE app = $app AND state = 'waiting' AND reason IS NOT NULL AND due_at {side} $now
    ORDER BY due_at LIMIT $most
) jobs GROUP BY {kind}

-- name: overdue
SELECT count(*), {kind} FROM (
    SELECT * FROM jobyard.live_jobs WHERE app = $app AND deadline <= $now ORDER BY deadline LIMIT $most
) jobs WHERE state = 'waiting' AND due_at <= $now GROUP BY {kind}
