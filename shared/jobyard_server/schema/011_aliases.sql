-- A job type can have several names. Each has a row of its own with the same settings, so a job keeps the name
-- under which it was enqueued, and a release that knows only that name can still run it.

ALTER TABLE jobyard.definitions
    -- For an old name: the name that the type has now.
    ADD alias_of text COLLATE "C",
    -- For any name of a type that has several.
    ADD other_names text[] NOT NULL DEFAULT '{}',
    -- For a type that upgrades arguments: the JSON Schemas that it had before.
    ADD earlier_args_schemas text[] NOT NULL DEFAULT '{}';

CREATE FUNCTION jobyard.names_of_type(app text, type text) RETURNS text[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN type || (
        SELECT d.other_names FROM jobyard.definitions d
        WHERE d.app = names_of_type.app COLLATE "C" AND d.kind = 'type' AND d.name = names_of_type.type COLLATE "C"
    );
END $$;

-- An idempotency key and a `unique` key hold across a type's names.

ALTER FUNCTION jobyard.job_with_key RENAME TO job_with_key_under_one_name;
CREATE FUNCTION jobyard.job_with_key(app text, type text, tenant text, caller text, key text) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
DECLARE
    id bigint;
BEGIN
    FOREACH type IN ARRAY jobyard.names_of_type(app, type) LOOP
        id := jobyard.job_with_key_under_one_name(app, type, tenant, caller, key);
        EXIT WHEN id IS NOT NULL;
    END LOOP;
    RETURN id;
END $$;

ALTER FUNCTION jobyard.duplicate_for RENAME TO duplicate_under_one_name;
CREATE FUNCTION jobyard.duplicate_for(entry jobyard.entry) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
DECLARE
    duplicate bigint;
BEGIN
    FOREACH entry.type IN ARRAY jobyard.names_of_type(entry.app, entry.type) LOOP
        duplicate := jobyard.duplicate_under_one_name(entry);
        EXIT WHEN duplicate IS NOT NULL;
    END LOOP;
    RETURN duplicate;
END $$;

REVOKE ALL ON FUNCTION jobyard.names_of_type, jobyard.job_with_key, jobyard.duplicate_for FROM PUBLIC;
