-- name: delete
-- Only from the start of the log, so that one position says which events are gone.
WITH oldest AS (
    SELECT first_position,
        bool_and(logged_at < now() - $retention::interval AND last_position <= (
            SELECT published FROM jobyard.event_log_state
        )) OVER (ORDER BY first_position ROWS UNBOUNDED PRECEDING) AS may_go
    FROM jobyard.event_log WHERE first_position > 0 ORDER BY first_position LIMIT $most
), deleted AS (
    DELETE FROM jobyard.event_log WHERE first_position = ANY (ARRAY(SELECT first_position FROM oldest WHERE may_go))
    RETURNING last_position
)
UPDATE jobyard.event_log_state SET expired = greatest(expired, gone.last_position)
FROM (SELECT max(last_position) AS last_position, count(*) FROM deleted) gone WHERE gone.count > 0
RETURNING gone.count
