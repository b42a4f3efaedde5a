-- name: lowest
SELECT *, {epoch} AS epoch FROM (
    SELECT id, uuid, at, events, sum(octet_length(events)) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) AS bytes
    FROM jobyard.outbox
    WHERE app = $app AND id > (SELECT CASE WHEN {epoch} = $epoch THEN $after::bigint ELSE 0 END)
    ORDER BY id LIMIT $most
) sized
WHERE bytes - octet_length(events) < $most_bytes::bigint

-- name: delete
DELETE FROM jobyard.outbox WHERE app = $app AND id BETWEEN $first AND $last
