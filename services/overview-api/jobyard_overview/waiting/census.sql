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

-- name: due_of_kinds
SELECT count(*), {kind} FROM (
    SELECT j.* FROM ITEMS(type text, queue text, slots integer, priority smallint, newest_only boolean) k, LATERAL (
        SELECT * FROM jobyard.live_jobs WHERE app = $app AND state = 'waiting' AND due_at <= $now
            AND (type, coalesce(queue, ''), slots, priority, newest_only) = (k.type, k.queue, k.slots, k.priority, k.newest_only)
        ORDER BY coalesce(tenant, ''), coalesce(gate_keys, ''), due_at LIMIT $most
    ) j
) jobs GROUP BY {kind}

-- name: overdue
SELECT count(*), {kind} FROM (
    SELECT * FROM jobyard.live_jobs WHERE app = $app AND deadline <= $now ORDER BY deadline LIMIT $most
) jobs WHERE state = 'waiting' AND due_at <= $now GROUP BY {kind}
