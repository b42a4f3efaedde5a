-- name: find
SELECT ids, existing FROM jobyard.receipts
WHERE app = ANY (ARRAY(SELECT name FROM jobyard.apps UNION ALL SELECT '')) AND caller = $caller AND key = $key
LIMIT 1

-- name: keep
-- Under no app, because the batch may span several, and so that no turn ever waits for this row.
INSERT INTO jobyard.receipts (app, caller, key, ids, existing, created_at)
VALUES ('', $caller, $key, $ids::bigint[], $existing::integer[], now())
