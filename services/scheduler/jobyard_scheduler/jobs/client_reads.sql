-- name: retriable
SELECT * FROM (SELECT {rank} AS rank, coalesce(lane_position, 0) AS position, id FROM jobyard.all_jobs WHERE {where}) ranked
WHERE (rank, position, id) > ($rank::bigint, $position::bigint, $id::bigint) ORDER BY 1, 2, 3 LIMIT $most

-- name: statuses
SELECT * FROM (
    SELECT wanted.id, j.*, sum(250 + coalesce(octet_length(j.result::text), 0) + 6 * length(concat(j.error, j.queue, j.key)))
        OVER (ORDER BY wanted.number) AS bytes
    FROM unnest($ids::bigint[]) WITH ORDINALITY wanted (id, number)
    LEFT JOIN LATERAL (
        SELECT state, type, reason, error, queue, key, result FROM jobyard.all_jobs WHERE id = wanted.id AND app || '' = $app LIMIT 1
    ) j ON true
) sized
WHERE bytes <= $most_bytes::bigint
