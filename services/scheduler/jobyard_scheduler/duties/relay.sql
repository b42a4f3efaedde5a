-- name: lowest
SELECT * FROM (
    SELECT id, uuid, at, events, sum(octet_length(events)) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) AS bytes
    FROM jobyard.outbox WHERE app = $app AND id > $after ORDER BY id LIMIT $most
) sized
WHERE bytes - octet_length(events) < $most_bytes::bigint

-- name: delete
DELETE FROM jobyard.outbox WHERE app = $app AND id > $after AND id <= $last
