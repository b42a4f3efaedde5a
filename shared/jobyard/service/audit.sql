-- name: add
INSERT INTO jobyard.audit (by, action, app, kind, name, tenant, before, after, request_key)
SELECT by, action, app, kind, name, tenant, before, after, request_key
FROM jsonb_populate_recordset(NULL::jobyard.audit, $records)
