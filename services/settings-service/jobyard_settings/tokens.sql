-- name: store_first_admin
INSERT INTO jobyard.tokens (name, hash, role) VALUES ($name, $hash, 'admin')
ON CONFLICT (name) DO UPDATE SET hash = excluded.hash

-- name: create
-- A repeat of the same request has the same hash, and gets the row back.
INSERT INTO jobyard.tokens AS old (name, hash, role, apps, tenants, email, expires_at)
VALUES ($name, $hash, $role, $apps, $tenants, $email, $expires_at)
ON CONFLICT (name) DO UPDATE SET hash = old.hash WHERE old.hash = excluded.hash
RETURNING *

-- name: revoke
-- The hash keeps a late repeat from revoking a newer token of the same name.
DELETE FROM jobyard.tokens WHERE name = $name AND hash = $hash
