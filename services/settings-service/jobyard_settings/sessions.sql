-- name: begin
INSERT INTO jobyard.sessions (hash, token_hash, person, groups, expires_at)
VALUES ($hash, $token_hash, $person, $groups, now() + $lifetime::interval)
ON CONFLICT (hash) DO NOTHING

-- name: audit
INSERT INTO jobyard.audit (by, action, kind, name, after)
VALUES ('http:' || $person, 'sign_in', 'person', $person, jsonb_build_object('subject', $subject::text, 'groups', $groups::text[]))

-- name: end
DELETE FROM jobyard.sessions WHERE hash = $hash RETURNING person, groups

-- name: delete_expired
-- An expired session opens nothing. It is kept a while, so that a person's browser knows to renew it.
DELETE FROM jobyard.sessions WHERE expires_at <= now() - interval '7 days'
