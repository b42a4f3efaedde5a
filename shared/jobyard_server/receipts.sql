-- name: find
SELECT k.*, r.* FROM unnest($callers::text[], $keys::text[]) k (caller, key),
LATERAL (
    SELECT ids, existing, reply FROM jobyard.receipts WHERE app = $app AND caller = k.caller AND key = k.key LIMIT 1
) r

-- name: add_accepted
INSERT INTO jobyard.receipts (app, caller, key, ids, existing)
SELECT $app, caller, key, ids::bigint[], existing::integer[] FROM ITEMS(key text, caller text, ids text, existing text) given

-- name: add_reply
INSERT INTO jobyard.receipts (app, caller, key, ids, existing, reply) VALUES ('', $caller, $key, '{}', '{}', $reply)
