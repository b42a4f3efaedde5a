-- name: note_rollouts
WITH running AS (
    SELECT DISTINCT app, release FROM jobyard.servers WHERE state IN ('active', 'draining')
), ended AS (
    UPDATE jobyard.rollouts SET has_ended = true
    WHERE NOT has_ended AND app IN (SELECT app FROM running) AND (app, release) NOT IN (TABLE running)
)
INSERT INTO jobyard.rollouts (app, release, began_at)
SELECT app, release, now() FROM running r
WHERE NOT EXISTS (SELECT FROM jobyard.rollouts WHERE app = r.app AND release = r.release AND NOT has_ended)

-- name: forget
DELETE FROM jobyard.{table} WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM jobyard.{table} WHERE {condition} LIMIT $most FOR UPDATE SKIP LOCKED
)) RETURNING 1
