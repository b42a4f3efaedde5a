-- name: find
SELECT ids, existing FROM jobyard.receipts
WHERE app = ANY (ARRAY(SELECT name FROM jobyard.apps UNION ALL SELECT '')) AND caller = $caller AND key = $key
    AND reserved_for IS NULL
LIMIT 1

-- name: keep
-- Under no app, because the batch may span several, and so that no turn ever waits for this row.
INSERT INTO jobyard.receipts (app, caller, key, ids, existing, created_at)
VALUES ('', $caller, $key, $ids::bigint[], $existing::integer[], now())

-- name: reserve
-- Returns another holder, if there is one. The order keeps two batches from waiting for each other.
WITH reserved AS (
    INSERT INTO jobyard.receipts AS old (app, caller, key, ids, existing, reserved_for, created_at)
    SELECT '', $caller, key, '{}', '{}', $holder, now() FROM unnest($keys::text[]) key ORDER BY key
    ON CONFLICT (app, caller, key) DO UPDATE SET created_at = now()
    RETURNING reserved_for
)
SELECT min(reserved_for) FROM reserved WHERE reserved_for <> $holder

-- name: begin_action
INSERT INTO jobyard.receipts AS old (app, caller, key, ids, existing, created_at)
VALUES ('', $caller, $key, '{}', '{}', now())
ON CONFLICT (app, caller, key) DO UPDATE SET ids = old.ids
RETURNING created_at, ids[1] AS count

-- name: done_by_action
-- The key of each batch is that of the action, a space and more.
SELECT count(DISTINCT id) FROM jobyard.receipts, unnest(ids) id
WHERE app = ANY (ARRAY(SELECT name FROM jobyard.apps)) AND caller = $caller AND key > $key || ' ' AND key < $key || '!'

-- name: end_action
UPDATE jobyard.receipts SET ids = ARRAY[$count::bigint] WHERE app = '' AND caller = $caller AND key = $key
