-- name: apply
WITH applied AS (
    UPDATE jobyard.definitions SET lanes_per_tenant = NOT lanes_per_tenant, revision = $version
    WHERE app = $app AND kind = 'queue' AND lanes_per_tenant <> (defaults || overrides @> '{"per_tenant": true}')
        AND NOT jobyard.queue_holds_jobs(app, name)
    RETURNING 1
)
UPDATE jobyard.apps SET version = $version WHERE name = $app AND EXISTS (TABLE applied) RETURNING true
