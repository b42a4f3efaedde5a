-- name: begin
INSERT INTO jobyard.sessions (hash, token_hash, expires_at) VALUES ($hash, $token_hash, now() + $lifetime::interval)
ON CONFLICT (hash) DO NOTHING

-- name: end
DELETE FROM jobyard.sessions WHERE hash = $hash

-- name: delete_expired
DELETE FROM jobyard.sessions WHERE expires_at <= now()
