-- name: add
INSERT INTO jobyard.audit (by, action, app, kind, name, tenant, before, after)
SELECT by, action, app, kind, name, tenant, before, after
FROM jsonb_populate_recordset(NULL::jobyard.audit, $records)
