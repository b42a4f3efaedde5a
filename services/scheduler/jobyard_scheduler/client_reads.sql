-- name: retriable
SELECT * FROM (SELECT {rank} AS rank, coalesce(lane_position, 0) AS position, id FROM jobyard.all_jobs WHERE {where}) ranked
WHERE (rank, position, id) > ($rank::bigint, $position::bigint, $id::bigint) ORDER BY 1, 2, 3 LIMIT $most
