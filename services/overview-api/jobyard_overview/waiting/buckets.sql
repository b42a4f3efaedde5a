-- name: heads
-- For each kind, it skips through the index from one bucket to the next.
SELECT k.number, found.* FROM ITEMS(
    number integer, type text, queue text, slots integer, priority smallint, newest_only boolean, tenant text, share integer
) k, LATERAL (
    WITH RECURSIVE heads (tenant, gate_keys, after, due_at, id) AS (
        SELECT k.tenant COLLATE "C", '' COLLATE "C", '-infinity'::timestamptz, NULL::timestamptz, NULL::bigint
        UNION ALL
        SELECT next.* FROM heads, LATERAL (
            SELECT coalesce(tenant, ''), coalesce(gate_keys, ''), 'infinity'::timestamptz, due_at, id FROM jobyard.live_jobs
            WHERE {of_kind} AND {next_bucket} AND due_at <= $until
            ORDER BY 1, 2, 4, 5 LIMIT 1
        ) next
    )
    SELECT tenant, gate_keys, due_at, id FROM heads WHERE id IS NOT NULL LIMIT k.share
) found

-- name: oldest
-- The buckets of the due jobs that have the lowest ids, and of those whose time came first.
SELECT {bucket}, due_at, id FROM (
    SELECT * FROM (
        SELECT * FROM (SELECT * FROM jobyard.live_jobs ORDER BY id LIMIT 10 * $most) oldest
        WHERE app = $app AND state = 'waiting' AND due_at <= $now LIMIT $most
    ) by_id
    UNION ALL (
        SELECT * FROM jobyard.live_jobs WHERE app = $app AND state = 'waiting' AND reason IS NOT NULL AND due_at <= $now
        ORDER BY due_at LIMIT $most
    )
) jobs

-- name: newest
-- The due jobs that have the highest ids, and those whose time came first.
SELECT {bucket}, due_at, id FROM (
    SELECT * FROM (
        SELECT * FROM (SELECT * FROM jobyard.live_jobs ORDER BY id DESC LIMIT 10 * $most) newest
        WHERE app = $app AND state = 'waiting' AND reason IS NULL AND due_at <= $now LIMIT $most
    ) by_id
    UNION ALL (
        SELECT * FROM jobyard.live_jobs WHERE app = $app AND state = 'waiting' AND reason IS NOT NULL AND due_at <= $now
        ORDER BY due_at LIMIT $most
    )
) jobs WHERE (deadline > $now) IS NOT false

-- name: of_types
SELECT {bucket}, due_at, id FROM unnest($types::text[]) wanted (name), LATERAL (
    SELECT * FROM jobyard.live_jobs WHERE app = $app AND type = wanted.name AND state = 'waiting' AND due_at <= $now
    ORDER BY coalesce(queue, '') LIMIT $most
) jobs WHERE (deadline > $now) IS NOT false LIMIT $most

-- name: coming
SELECT {bucket}, due_at, id FROM jobyard.live_jobs
WHERE app = $app AND state = 'waiting' AND reason IS NOT NULL AND due_at > $now ORDER BY due_at LIMIT $most

-- name: sizes
SELECT k.number, j.* FROM {buckets} k, LATERAL (
    SELECT system, count(*) AS read, count(*) FILTER (WHERE (deadline > $overdue_at) IS NOT false) AS jobs,
        min(greatest(due_at, created_at)) FILTER (WHERE (deadline > $overdue_at) IS NOT false) AS since
    FROM (
        SELECT * FROM jobyard.live_jobs WHERE {of_bucket} AND due_at <= $until ORDER BY due_at LIMIT $most
    ) first GROUP BY system
) j

-- name: first_jobs
SELECT k.number, j.* FROM {buckets} k, LATERAL (
    SELECT {job}, awaited FROM jobyard.live_jobs WHERE {of_bucket} AND (due_at, id) >= (k.due_at, k.id)
    ORDER BY due_at, id LIMIT $most
) j

-- name: around
-- The jobs before and after a position in each bucket, and the ids of its first and its last due job.
SELECT k.number,
    (SELECT count(*) FROM (
        SELECT FROM jobyard.live_jobs WHERE {of_bucket} AND (due_at, id) < (k.due_at, k.id) AND due_at <= $now
        ORDER BY due_at, id LIMIT $most
    ) jobs) AS earlier,
    (SELECT count(*) FROM (
        SELECT FROM jobyard.live_jobs WHERE {of_bucket} AND (due_at, id) > (k.due_at, k.id) AND due_at <= $now
        ORDER BY due_at, id LIMIT $most
    ) jobs) AS later,
    (SELECT id FROM jobyard.live_jobs WHERE {of_bucket} ORDER BY due_at, id LIMIT 1) AS first_id,
    (SELECT id FROM jobyard.live_jobs WHERE {of_bucket} AND due_at <= $now ORDER BY due_at DESC, id DESC LIMIT 1) AS last_id
FROM {buckets} k
