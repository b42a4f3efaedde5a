-- Appends checked entries to the inbox, and returns their ids and the positions of those that existed.
-- A twin that this transaction cannot see is found later, when a turn admits the entry.
CREATE FUNCTION jobyard.append(
    entries jobyard.entry[], caller text, started_by text DEFAULT NULL, parent bigint DEFAULT NULL,
    OUT ids bigint[], OUT existing integer[]
) LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    entry jobyard.entry;
    repeat_key text COLLATE "C";
    twin_key text COLLATE "C";
    repeated bigint;
    twin bigint;
    new_id bigint;
    refs jsonb := jobyard.checked_refs(entries);
    -- An older snapshot may show a twin as unfinished that has since ended.
    sees_the_present boolean := current_setting('transaction_isolation') = 'read committed';
BEGIN
    ids := '{}';
    existing := '{}';
    FOREACH entry IN ARRAY entries LOOP
        repeat_key := entry.options ->> 'idempotency_key';
        twin_key := entry.options ->> 'unique';
        IF entry.options ? 'depends_on' THEN
            entry.options := entry.options || jsonb_build_object('depends_on', ARRAY(
                SELECT CASE jsonb_typeof(e) WHEN 'string' THEN ids[(refs -> (e #>> '{}'))::integer] ELSE e::bigint END
                FROM jsonb_array_elements(entry.options -> 'depends_on') e));
        END IF;
        repeated := NULL;
        twin := NULL;
        IF repeat_key IS NOT NULL THEN
            SELECT r.ids[1] INTO repeated FROM jobyard.receipts r
            WHERE r.app = entry.app AND r.caller = caller AND r.key = repeat_key
            UNION ALL
            SELECT coalesce(i.existing_id, i.id) FROM jobyard.inbox i
            WHERE i.idempotency_key = repeat_key AND i.app || '' = entry.app AND i.caller = caller
            LIMIT 1;
        END IF;
        IF repeated IS NULL AND twin_key IS NOT NULL THEN
            SELECT j.id INTO twin FROM jobyard.live_jobs j
            WHERE j.app = entry.app AND j.type = entry.type AND j.unique_key = twin_key
                AND coalesce(j.tenant, '') = coalesce(entry.options ->> 'tenant', '') AND sees_the_present
            UNION ALL
            -- The || keeps the planner from the index on app, which holds every entry of a large batch.
            SELECT i.id FROM jobyard.inbox i
            WHERE i.unique_key = twin_key AND i.app || '' = entry.app AND i.type = entry.type
                AND i.options -> 'tenant' IS NOT DISTINCT FROM entry.options -> 'tenant' AND i.existing_id IS NULL
                AND (sees_the_present OR i.transaction = pg_current_xact_id())
                -- One whose own twin has completed meanwhile will be skipped, so it cannot stand in.
                AND NOT EXISTS (
                    SELECT FROM jobyard.finished_jobs f
                    WHERE f.app = entry.app AND f.type = entry.type AND f.unique_key = twin_key
                        AND coalesce(f.tenant, '') = coalesce(entry.options ->> 'tenant', '')
                        AND f.finished_at > i.created_at AND f.state = 'completed'
                    OFFSET 0
                )
            LIMIT 1;
        END IF;
        IF repeated IS NULL AND twin IS NULL AND sees_the_present THEN
            SELECT s.run_id INTO twin
            FROM jobyard.task_from_code(entry.app, entry.type) t JOIN jobyard.task_states s ON s.task_id = t.id;
        END IF;
        IF repeated IS NULL AND (twin IS NULL OR repeat_key IS NOT NULL) THEN
            new_id := nextval('jobyard.job_ids');
            INSERT INTO jobyard.inbox (
                id, uuid, app, type, args, options, caller, started_by, parent, unique_key, idempotency_key, existing_id
            ) VALUES (
                new_id, jobyard.uuid_for(new_id), entry.app, entry.type, entry.args, entry.options, caller,
                coalesce(started_by, caller), parent, twin_key, repeat_key, twin
            );
        END IF;
        IF coalesce(repeated, twin) IS NOT NULL THEN
            existing := existing || cardinality(ids);
        END IF;
        ids := ids || coalesce(repeated, twin, new_id);
    END LOOP;
    PERFORM pg_notify('jobyard_inbox', apps.app) FROM (SELECT DISTINCT e.app FROM unnest(entries) e) apps;
END $$;

-- current_user would name the owner of the functions below.
CREATE FUNCTION jobyard.calling_role() RETURNS text LANGUAGE sql STABLE
RETURN coalesce(nullif(current_setting('role'), 'none'), session_user);

-- anycompatible lets a caller pass json, jsonb or text.
CREATE FUNCTION jobyard.enqueue(app text, type text, args anycompatible DEFAULT '{}', options anycompatible DEFAULT '{}')
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
DECLARE
    entry jobyard.entry := jobyard.checked_entry(app, type, coalesce(args::json, '{}'), coalesce(options::json, '{}'));
    accepted record := jobyard.append(ARRAY[entry], 'sql:' || jobyard.calling_role());
BEGIN
    IF accepted.existing <> '{}' THEN
        RAISE NOTICE 'job % exists already', accepted.ids[1];
    END IF;
    RETURN accepted.ids[1];
END $$;

CREATE FUNCTION jobyard.enqueue_many(jobs anycompatible)
RETURNS bigint[] LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
BEGIN
    RETURN (jobyard.append(jobyard.checked_entries(jobs::json), 'sql:' || jobyard.calling_role())).ids;
END $$;

-- The starter that a new job of this app inherits from its parent. Null if that job's handler cannot be the one who
-- enqueues: it has never run, or it is another app's and does not run now.
CREATE FUNCTION jobyard.starter_of(parent bigint, app text) RETURNS text LANGUAGE sql STABLE SET enable_seqscan = off
RETURN (
    SELECT j.started_by FROM jobyard.jobs j
    WHERE j.id = starter_of.parent AND (j.token IS NOT NULL OR j.app || '' = starter_of.app AND j.attempt > 0) IS true
);

-- For the Python client. It returns a refusal where the two above raise it, which leaves the caller's
-- transaction usable. Anyone may call it, and it serves those who may call `enqueue` or `enqueue_many`.
CREATE FUNCTION jobyard.try_enqueue(jobs text, parent bigint)
RETURNS text LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
DECLARE
    caller text := jobyard.calling_role();
    entries jobyard.entry[];
    starter text;
BEGIN
    -- This block only reads, so it uses up none of the transaction's 64 cheap subtransactions.
    BEGIN
        IF NOT has_function_privilege(caller, 'jobyard.enqueue_many(anycompatible)', 'EXECUTE')
            AND NOT has_function_privilege(caller, 'jobyard.enqueue(text, text, anycompatible, anycompatible)', 'EXECUTE')
        THEN
            PERFORM jobyard.refuse(format(
                'the role %1$I may not enqueue: GRANT EXECUTE ON FUNCTION jobyard.enqueue, jobyard.enqueue_many TO %1$I',
                caller), 'insufficient_privilege');
        END IF;
        entries := jobyard.checked_entries(jobs::json);
        PERFORM jobyard.checked_refs(entries);
    EXCEPTION WHEN data_exception OR program_limit_exceeded OR insufficient_privilege THEN
        RETURN json_build_object('error', json_build_object('message', SQLERRM, 'code',
            CASE left(SQLSTATE, 2) WHEN '42' THEN 'forbidden' WHEN '54' THEN 'too_large' ELSE 'invalid' END));
    END;
    IF parent IS NOT NULL THEN
        starter := jobyard.starter_of(parent, (entries[1]).app);
    END IF;
    RETURN json_build_object(
        'value', jobyard.append(entries, 'sql:' || caller, starter, CASE WHEN starter IS NOT NULL THEN parent END));
END $$;

REVOKE ALL ON ALL FUNCTIONS IN SCHEMA jobyard FROM PUBLIC;
GRANT USAGE ON SCHEMA jobyard TO PUBLIC;
GRANT EXECUTE ON FUNCTION jobyard.try_enqueue TO PUBLIC;
