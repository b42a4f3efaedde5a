-- name: store_first_admin
INSERT INTO jobyard.tokens (name, hash, role) VALUES ($name, $hash, 'admin')
ON CONFLICT (name) DO UPDATE SET hash = excluded.hash

-- name: delete_first_admin
DELETE FROM jobyard.tokens WHERE name = $name

-- name: create
WITH created AS (
    INSERT INTO jobyard.tokens (name, hash, role, apps, tenants, email, expires_at)
    VALUES ($name, $hash, $role, $apps, $tenants, $email, $expires_at)
    ON CONFLICT (name) DO NOTHING
    RETURNING *
), audited AS (
    INSERT INTO jobyard.audit (by, action, kind, name, after)
    SELECT $by, 'create_token', 'token', name, to_jsonb(created) - 'hash' FROM created
)
SELECT * FROM created

-- name: revoke
-- The hash keeps a late repeat from revoking a newer token of the same name.
WITH revoked AS (DELETE FROM jobyard.tokens WHERE name = $name AND hash = $hash RETURNING *)
INSERT INTO jobyard.audit (by, action, kind, name, before)
SELECT $by, 'revoke_token', 'token', name, to_jsonb(revoked) - 'hash' FROM revoked
