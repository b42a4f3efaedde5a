-- name: store
UPDATE jobyard.definitions d SET overrides = r.overrides, revision = $revision, changed_at = clock_timestamp()
FROM jsonb_to_recordset($rows) r (kind text, name text, overrides jsonb)
WHERE d.app = $app AND d.kind = r.kind AND d.name = r.name
