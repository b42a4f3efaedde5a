-- name: find
SELECT reply FROM jobyard.replies WHERE digest IN ($done, $refused) LIMIT 1

-- name: has_passed
SELECT clock_timestamp() > $deadline

-- name: keep
INSERT INTO jobyard.replies (digest, reply) VALUES ($digest, $reply)

-- name: delete_old
DELETE FROM jobyard.replies WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM jobyard.replies WHERE created_at < now() - interval '24 hours' LIMIT $most FOR UPDATE SKIP LOCKED
)) RETURNING 1
