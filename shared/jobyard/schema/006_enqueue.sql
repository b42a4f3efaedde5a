-- On an expression, so that only the poll can use it. A turn must look among its own app's entries.
CREATE INDEX inbox_arrivals ON jobyard.inbox ((transaction::text::bigint));

-- The apps that have entries from transactions which ended after the given snapshot, and the snapshot for the next
-- call. It reads no other entries, so neither a backlog nor the dead rows that an old snapshot keeps slow it down.
-- As a function, it keeps its plan behind a pooler too.
CREATE FUNCTION jobyard.inbox_arrivals(since text, OUT apps text[], OUT snapshot text) LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    present pg_snapshot := pg_current_snapshot();
BEGIN
    snapshot := present::text;
    apps := '{}';
    IF snapshot <> since THEN
        apps := ARRAY(
            SELECT DISTINCT entry.app FROM (
                SELECT pg_snapshot_xmax(since::pg_snapshot)::text::bigint, pg_snapshot_xmax(present)::text::bigint - 1
                UNION ALL
                SELECT was_open::text::bigint, was_open::text::bigint FROM pg_snapshot_xip(since::pg_snapshot) was_open
                WHERE pg_visible_in_snapshot(was_open, present)
            ) ended (lowest, highest), LATERAL (
                SELECT app FROM jobyard.inbox WHERE transaction::text::bigint BETWEEN lowest AND highest OFFSET 0
            ) entry
        );
    END IF;
END $$;

-- Appends checked entries to the inbox, and returns their ids and the positions of those that existed.
-- A twin that this transaction cannot see is found later, when a turn admits the entry.
CREATE OR REPLACE FUNCTION jobyard.append(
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
END $$;

REVOKE ALL ON FUNCTION jobyard.inbox_arrivals FROM PUBLIC;
