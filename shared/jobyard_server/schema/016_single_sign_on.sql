-- A session belongs to a token, or to a person whom the provider has vouched for. It keeps the person's groups and
-- not what they allow, so a change of the mapping holds for sessions that exist.
ALTER TABLE jobyard.sessions
    ALTER token_hash DROP NOT NULL,
    ADD person text,
    ADD groups text[],
    ADD CHECK ((token_hash IS NULL) = (person IS NOT NULL) AND (person IS NULL) = (groups IS NULL));

-- The person who made the token, directly or through other tokens. Nothing that comes from a sign-in lasts for ever.
ALTER TABLE jobyard.tokens
    ADD made_by text,
    ADD CHECK (made_by IS NULL OR expires_at IS NOT NULL);
