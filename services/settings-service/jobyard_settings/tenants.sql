-- name: store
-- A tenant with neither terms nor a pause is a deleted definition, so that the catalogs drop it.
INSERT INTO jobyard.definitions (app, kind, name, tenant, defaults, overrides, pause, deleted, revision)
SELECT $app, 'tenant', jobyard.name_of_terms(tenant), CASE WHEN NOT is_empty THEN tenant END, '{}', overrides, pause, is_empty, $revision
FROM jsonb_to_recordset($rows) r (tenant text, overrides jsonb, pause jsonb), LATERAL (SELECT overrides = '{}' AND pause IS NULL) e (is_empty)
ON CONFLICT (app, kind, name) DO UPDATE
SET tenant = excluded.tenant, overrides = excluded.overrides, pause = excluded.pause, deleted = excluded.deleted,
    revision = excluded.revision, changed_at = excluded.changed_at
