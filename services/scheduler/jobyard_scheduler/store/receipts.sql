-- name: stored
SELECT k.*, r.*
FROM unnest($callers::text[], $keys::text[]) k (caller, key),
LATERAL (SELECT ids, existing FROM jobyard.receipts WHERE app = $app AND caller = k.caller AND key = k.key LIMIT 1) r
