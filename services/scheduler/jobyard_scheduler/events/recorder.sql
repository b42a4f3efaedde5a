-- name: take
WITH sized AS (
    SELECT place, sum(bytes) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) - bytes AS bytes_before
    FROM jobyard.apps a, LATERAL (
        SELECT ctid AS place, id, octet_length(events) AS bytes FROM jobyard.outbox
        WHERE app = a.name
            AND id > coalesce(((SELECT CASE WHEN {epoch} = $epoch THEN $after::jsonb END) -> a.name)::bigint, 0)
        ORDER BY id LIMIT $most
    ) waiting
), taken AS (
    DELETE FROM jobyard.outbox WHERE ctid = ANY (ARRAY(SELECT place FROM sized WHERE bytes_before < $most_bytes::bigint))
    RETURNING app, id, uuid, at, events
)
SELECT *, (SELECT {epoch}) AS epoch FROM taken ORDER BY app, id
