-- name: stored
-- A job has its receipt only once a turn has taken it from the inbox.
SELECT coalesce(
    (SELECT ids[1] FROM jobyard.receipts WHERE app = wanted.app AND caller = $caller AND key = wanted.key),
    -- The || keeps the planner from the index on app, which holds every entry of a large batch.
    (SELECT coalesce(existing_id, id) FROM jobyard.inbox
     WHERE idempotency_key = wanted.key AND app || '' = wanted.app AND caller = $caller LIMIT 1)
) AS id
FROM unnest($apps::text[], $keys::text[]) WITH ORDINALITY wanted (app, key, number)
ORDER BY number
