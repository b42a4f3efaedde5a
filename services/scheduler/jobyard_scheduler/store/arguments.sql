-- name: read
SELECT args FROM jobyard.jobs WHERE id = ANY (ARRAY[$id::bigint])

-- name: write
UPDATE jobyard.jobs SET args = $args, args_bytes = $args_bytes WHERE id = ANY (ARRAY[$id::bigint])
