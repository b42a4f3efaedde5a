-- name: surviving
SELECT least($position::bigint, greatest(expired, old_stream_end, (
    SELECT last_position FROM jobyard.event_log WHERE first_position <= $position AND logged_at <= $as_of
    ORDER BY first_position DESC LIMIT 1
)))
FROM jobyard.event_log_state
