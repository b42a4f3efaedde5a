-- name: has_begun
SELECT old_stream_end IS NOT NULL FROM jobyard.event_log_state

-- name: begin
UPDATE jobyard.event_log_state
SET old_stream_end = $last, published = $last, old_stream_copied = least($dropped::bigint, $last), expired = least($dropped, $last)
WHERE old_stream_end IS NULL

-- name: advance
UPDATE jobyard.event_log_state SET old_stream_copied = $copied, expired = greatest(expired, $expired)
WHERE old_stream_copied = $was
RETURNING true
