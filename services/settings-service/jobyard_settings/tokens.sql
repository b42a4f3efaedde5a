-- name: store_first_admin
INSERT INTO jobyard.tokens (name, hash, role) VALUES ($name, $hash, 'admin')
ON CONFLICT (name) DO UPDATE SET hash = excluded.hash

-- name: delete_first_admin
DELETE FROM jobyard.tokens WHERE name = $name

-- name: create
-- Here and below, the record belongs to the token's app and tenant if it has only one, so their admins see it.
WITH created AS (
    INSERT INTO jobyard.tokens (name, hash, role, apps, tenants, email, expires_at, made_by)
    VALUES ($name, $hash, $role, $apps, $tenants, $email, $expires_at, $made_by)
    ON CONFLICT (name) DO NOTHING
    RETURNING *
), audited AS (
    INSERT INTO jobyard.audit (by, action, kind, name, after, app, tenant)
    SELECT $by, 'create_token', 'token', name, to_jsonb(created) - 'hash',
        CASE WHEN cardinality(apps) = 1 THEN apps[1] END, CASE WHEN cardinality(tenants) = 1 THEN tenants[1] END
    FROM created
)
SELECT * FROM created

-- name: revoke
-- The hash keeps a late repeat from revoking a newer token of the same name.
WITH revoked AS (DELETE FROM jobyard.tokens WHERE name = $name AND hash = $hash RETURNING *)
INSERT INTO jobyard.audit (by, action, kind, name, before, app, tenant)
SELECT $by, 'revoke_token', 'token', name, to_jsonb(revoked) - 'hash',
    CASE WHEN cardinality(apps) = 1 THEN apps[1] END, CASE WHEN cardinality(tenants) = 1 THEN tenants[1] END
FROM revoked
