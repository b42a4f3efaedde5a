-- name: heads
-- Skips through the index from one bucket to the next, after the given one.
WITH RECURSIVE heads (type, queue, slots, priority, newest_only, tenant, gate_keys, due_at, id) AS (
    SELECT $type::text COLLATE "C", $queue::text COLLATE "C", $slots::integer, $priority::smallint,
        $newest_only::boolean, $tenant::text COLLATE "C", $gate_keys::text COLLATE "C", NULL::timestamptz, NULL::bigint
    UNION ALL
    SELECT next.* FROM heads, LATERAL (
        SELECT type, coalesce(queue, ''), slots, priority, newest_only, coalesce(tenant, ''), coalesce(gate_keys, ''), due_at, id
        FROM jobyard.live_jobs
        WHERE app = $app AND state = 'waiting' AND due_at IS NOT NULL
            AND (type, coalesce(queue, ''), slots, priority, newest_only, coalesce(tenant, ''), coalesce(gate_keys, ''), due_at)
                > (heads.type, heads.queue, heads.slots, heads.priority, heads.newest_only, heads.tenant, heads.gate_keys, 'infinity')
        ORDER BY 1, 2, 3, 4, 5, 6, 7, 8, 9 LIMIT 1
    ) next
)
SELECT * FROM heads WHERE id IS NOT NULL LIMIT $most

-- name: first_jobs
-- Reading from a position, and not from the bucket's start, skips the dead rows that an old snapshot keeps.
SELECT {job}, b.number
FROM unnest(
    $type::text[], $queue::text[], $slots::integer[], $priority::smallint[], $newest_only::boolean[],
    $tenant::text[], $gate_keys::text[], $due_at::timestamptz[], $id::bigint[]
) WITH ORDINALITY b (type, queue, slots, priority, newest_only, tenant, gate_keys, due_at, id, number),
LATERAL (
    SELECT * FROM jobyard.live_jobs l
    WHERE app = $app AND state = 'waiting' AND due_at IS NOT NULL
        AND (l.type, coalesce(l.queue, ''), l.slots, l.priority, l.newest_only, coalesce(l.tenant, ''), coalesce(l.gate_keys, ''))
            = (b.type, b.queue, b.slots, b.priority, b.newest_only, b.tenant, b.gate_keys)
        AND (l.due_at, l.id) >= (b.due_at, b.id)
    ORDER BY l.due_at, l.id LIMIT $most
) j
