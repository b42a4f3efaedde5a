-- Enqueuing by SQL: no NOTIFY, fewer statements for each job, idempotency keys within a type and tenant, and
-- dependencies that are kept from the moment of the enqueue.

-- On an expression, so that only the poll can use it. A turn must look among its own app's entries.
DROP INDEX CONCURRENTLY IF EXISTS jobyard.inbox_arrivals;
CREATE INDEX CONCURRENTLY inbox_arrivals ON jobyard.inbox ((transaction::text::bigint));
-- With the tenant, because one transaction may use the same key for thousands of them.
DROP INDEX CONCURRENTLY IF EXISTS jobyard.inbox_idempotency_keys;
CREATE INDEX CONCURRENTLY inbox_idempotency_keys ON jobyard.inbox (idempotency_key, coalesce(options ->> 'tenant', ''))
    WHERE idempotency_key IS NOT NULL;
DROP INDEX CONCURRENTLY IF EXISTS jobyard.inbox_unique_keys;
CREATE INDEX CONCURRENTLY inbox_unique_keys ON jobyard.inbox (unique_key, coalesce(options ->> 'tenant', ''))
    WHERE unique_key IS NOT NULL;
DROP INDEX CONCURRENTLY IF EXISTS jobyard.inbox_dependents;
CREATE INDEX CONCURRENTLY inbox_dependents ON jobyard.inbox (app) WHERE options ? 'depends_on';

-- The services stop here.

DROP INDEX jobyard.inbox_idempotency_key_idx, jobyard.inbox_unique_key_idx;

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

-- Idempotency keys --------------------------------------------------------------------------------------

-- The key under which a job's receipt is stored. Python's `scoped_key` gives the same.
CREATE FUNCTION jobyard.scoped_key(key text, type text, tenant text) RETURNS text LANGUAGE sql STABLE
RETURN left(encode(sha256(convert_to(
    type || ' ' || length(coalesce(tenant, ''))::text || ' ' || coalesce(tenant, '') || key, 'UTF8')), 'hex'), 32);

-- Version 0.1.0 stored receipts under the bare key. Such a receipt holds for the type and tenant of the job that it
-- names. If that job has been deleted they are unknown, and it holds for any, as it did when it was stored.
CREATE FUNCTION jobyard.was_made_for(id bigint, app text, type text, tenant text) RETURNS boolean
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET jit = off AS $$
#variable_conflict use_variable
BEGIN
    RETURN id IS NOT NULL AND coalesce((
        -- A task's run has the task's tenant, whichever was asked for.
        SELECT j.app = app AND j.type = type AND (j.task_id IS NOT NULL OR j.tenant IS NOT DISTINCT FROM tenant)
        FROM jobyard.all_jobs j WHERE j.id = id
    ), true);
END $$;

-- The job that an idempotency key has stored. It has its receipt only once a turn has taken it from the inbox.
CREATE FUNCTION jobyard.job_with_key(app text, type text, tenant text, caller text, key text) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    id bigint;
BEGIN
    SELECT r.ids[1] INTO id FROM jobyard.receipts r
    WHERE r.app = app AND r.caller = caller AND r.key = jobyard.scoped_key(key, type, tenant)
    UNION ALL
    SELECT r.ids[1] FROM jobyard.receipts r
    WHERE r.app = app AND r.caller = caller AND r.key = key AND jobyard.was_made_for(r.ids[1], app, type, tenant)
    UNION ALL
    -- The || keeps the planner from the index on app, which holds every entry of a large batch.
    SELECT coalesce(i.existing_id, i.id) FROM jobyard.inbox i
    WHERE i.idempotency_key = key AND coalesce(i.options ->> 'tenant', '') = coalesce(tenant, '')
        AND i.app || '' = app AND i.type = type AND i.caller = caller
    LIMIT 1;
    RETURN id;
END $$;

-- Checking ------------------------------------------------------------------------------------------------

-- The advisory lock that keeps a job from retention. A transaction holds it, shared, for each job that its entries
-- depend on. An app's jobs share 64 locks, so that the server has room for them.
CREATE FUNCTION jobyard.keeping_lock(app text, job_id bigint) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN hashtextextended(app COLLATE "C", job_id % 64);

CREATE FUNCTION jobyard.keep_dependencies(app text, depends_on jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    ids bigint[] := ARRAY(SELECT e::bigint FROM jsonb_array_elements(depends_on) e WHERE jsonb_typeof(e) = 'number');
    missing bigint;
BEGIN
    PERFORM pg_advisory_xact_lock_shared(jobyard.keeping_lock(app, id)) FROM unnest(ids) id;
    SELECT wanted INTO missing FROM unnest(ids) wanted WHERE NOT EXISTS (
        SELECT FROM jobyard.all_jobs j WHERE j.id = wanted AND j.app || '' = keep_dependencies.app OFFSET 0);
    IF FOUND THEN
        PERFORM jobyard.refuse(format('depends_on: app %s has no job %s', app, missing));
    END IF;
END $$;

-- For retention: those of the jobs that no entry depends on, in an open transaction or in the inbox. Until the caller's
-- transaction ends, an enqueue that would depend on one of them waits.
CREATE FUNCTION jobyard.not_kept(app text, ids bigint[]) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    locked bigint[] := ARRAY(SELECT id FROM unnest(ids) id WHERE pg_try_advisory_xact_lock(jobyard.keeping_lock(app, id)));
BEGIN
    -- A statement of its own, so that it sees the entries of all transactions that have let go of those locks.
    RETURN ARRAY(
        SELECT unnest(locked)
        EXCEPT
        SELECT jsonb_array_elements(i.options -> 'depends_on')::bigint FROM jobyard.inbox i
        WHERE i.app = not_kept.app COLLATE "C" AND i.options ? 'depends_on'
    );
END $$;

-- It replaces `check_args`, which only a later release can drop: an enqueue that is under way now may yet call it.
-- Under another `field` it checks a value that need not be an object.
CREATE FUNCTION jobyard.checked_args(args json, field text DEFAULT 'args') RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    spelled text := args::text;
BEGIN
    IF field = 'args' AND json_typeof(args) <> 'object' THEN
        PERFORM jobyard.refuse('args: give an object that maps the handler''s parameters to values');
    ELSIF octet_length(spelled) > 262144 THEN
        PERFORM jobyard.refuse(
            format('%s: %s bytes is past the limit of 256 KiB', field, octet_length(spelled)), 'program_limit_exceeded');
    ELSIF strpos(spelled, E'\\u') > 0 AND spelled ~* E'\\\\ud[89a-f]' AND regexp_replace(
        spelled, E'\\\\\\\\|\\\\ud[89ab]..\\\\ud[c-f]..', '', 'gi') ~* E'\\\\ud[89a-f]'
    THEN
        PERFORM jobyard.refuse(field || ': JSON cannot carry text with a lone surrogate');
    ELSIF octet_length(spelled) - octet_length(replace(replace(spelled, '[', ''), '{', '')) <= 64 THEN
        RETURN args;
    -- Counted in the text, because jsonb would drop a member whose key comes twice.
    ELSIF EXISTS (
        SELECT FROM (
            SELECT sum(CASE WHEN bracket IN ('[', '{') THEN 1 ELSE -1 END) OVER (ROWS UNBOUNDED PRECEDING) AS depth
            FROM string_to_table(
                regexp_replace(spelled, E'"([^"\\\\]|\\\\.)*"|[^]"[{}]+', '', 'g'), NULL) bracket
        ) running WHERE depth > 64)
    THEN
        PERFORM jobyard.refuse(field || ': nested deeper than the limit of 64', 'program_limit_exceeded');
    END IF;
    RETURN args;
END $$;

-- A statement costs far more than a condition, so here and below a job runs only the statements that its options
-- call for. If its type is that of a task from code, they gain `task_id`, and if its tenant has a quota,
-- `quota`. `append` takes both out again.
CREATE OR REPLACE FUNCTION jobyard.checked_entry(app text, type text, args json, options json) RETURNS jobyard.entry
LANGUAGE plpgsql AS $$
DECLARE
    checked jsonb := '{}';
    settings jsonb;
    task_id bigint;
    given record;
BEGIN
    SELECT defaults || overrides, (SELECT id FROM jobyard.task_from_code(checked_entry.app, checked_entry.type))
    INTO settings, task_id FROM jobyard.definitions d
    WHERE d.app = checked_entry.app COLLATE "C" AND d.kind = 'type' AND d.name = checked_entry.type COLLATE "C";
    IF settings IS NULL THEN
        IF app IS NULL OR type IS NULL THEN
            PERFORM jobyard.refuse('a job needs an app and a type');
        ELSIF NOT EXISTS (SELECT FROM jobyard.apps WHERE name = app COLLATE "C") THEN
            PERFORM jobyard.refuse_unknown('app', app, ARRAY(SELECT name FROM jobyard.apps));
        END IF;
        PERFORM jobyard.refuse_unknown('type', type, ARRAY(
            SELECT name FROM jobyard.definitions d WHERE d.app = checked_entry.app COLLATE "C" AND d.kind = 'type'));
    ELSIF json_typeof(options) <> 'object' THEN
        PERFORM jobyard.refuse('options: give an object');
    ELSIF task_id IS NOT NULL THEN
        PERFORM jobyard.check_run_now(app, type);
    END IF;
    args := jobyard.checked_args(args);
    IF options::text <> '{}' THEN
        FOR given IN SELECT * FROM jobyard.members(options) LOOP
            checked := checked || jsonb_build_object(given.key, jobyard.checked_option(given.key, given.value));
        END LOOP;
        checked := jsonb_strip_nulls(checked);
    END IF;
    IF checked ?| '{run_at, delay, depends_on, debounce, max_delay}' THEN
        IF task_id IS NOT NULL THEN
            PERFORM jobyard.refuse(format(
                'to enqueue the task %s is to run it now: leave out run_at, delay, debounce and depends_on', type));
        ELSIF checked ? 'debounce' AND NOT checked ? 'unique' THEN
            PERFORM jobyard.refuse('debounce: also give `unique`, the key that says which enqueues to merge');
        ELSIF checked ? 'debounce' AND checked ?| '{run_at, delay, depends_on}' THEN
            PERFORM jobyard.refuse('debounce: it decides the start, so leave out run_at, delay and depends_on');
        ELSIF checked ? 'max_delay' AND NOT checked ? 'debounce' THEN
            PERFORM jobyard.refuse('max_delay: it bounds the wait of `debounce`, so give that too');
        ELSIF checked ?& '{run_at, delay}' THEN
            PERFORM jobyard.refuse('give run_at or delay, not both');
        ELSIF checked ? 'delay' THEN
            checked := checked - 'delay' || jsonb_build_object('run_at', clock_timestamp() + (checked ->> 'delay')::interval);
        END IF;
        IF checked ? 'depends_on' THEN
            PERFORM jobyard.keep_dependencies(app, checked -> 'depends_on');
        END IF;
    END IF;
    IF settings ? 'queue' OR checked ?| '{queue, key}' THEN
        checked := jobyard.with_lane(app, type, settings, args, checked);
    END IF;
    IF checked ? 'tenant' AND task_id IS NULL THEN
        checked := jsonb_strip_nulls(checked || jsonb_build_object('quota', jobyard.quota_of(app, checked ->> 'tenant')));
    END IF;
    RETURN (app, type, args, CASE WHEN task_id IS NULL THEN checked ELSE checked || jsonb_build_object('task_id', task_id) END);
END $$;

-- Refuses the options that the run of a task from code would not get. A handler's client may send that handler's own
-- tenant and owner with every job.
CREATE FUNCTION jobyard.check_run_options(entry jobyard.entry, parent bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    wrong text;
BEGIN
    SELECT CASE
        WHEN entry.options ? 'tenant' AND parent IS NULL THEN 'tenant'
        WHEN entry.options ->> 'owner' <> entry.type AND parent IS NULL THEN 'owner'
        -- By now, an entry that named no queue has its type's.
        WHEN entry.options ->> 'queue' <> coalesce(of_task, of_type) AND entry.options ->> 'queue' IS DISTINCT FROM of_type
            THEN 'queue'
    END INTO wrong
    FROM jobyard.definitions task JOIN jobyard.definitions type USING (app, name), LATERAL (
        SELECT (task.defaults || task.overrides) ->> 'queue', (type.defaults || type.overrides) ->> 'queue'
    ) queues (of_task, of_type)
    WHERE task.id = (entry.options -> 'task_id')::bigint AND type.kind = 'type';
    IF wrong IS NOT NULL THEN
        PERFORM jobyard.refuse(format('%s: to enqueue %s is to run that task now: leave it out', wrong, entry.type));
    END IF;
END $$;

-- Appending -----------------------------------------------------------------------------------------------

-- The unfinished job, or the entry, that has this entry's `unique` key or is its task's run. A debounced entry
-- can join only a debounced job that has not started.
CREATE FUNCTION jobyard.duplicate_for(entry jobyard.entry) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    wanted_key text COLLATE "C" := entry.options ->> 'unique';
    tenant text := coalesce(entry.options ->> 'tenant', '');
    duplicate bigint;
    -- An older snapshot may show a duplicate as unfinished that has since ended.
    sees_the_present boolean := current_setting('transaction_isolation') = 'read committed';
BEGIN
    IF wanted_key IS NOT NULL THEN
        SELECT j.id INTO duplicate FROM jobyard.live_jobs j
        WHERE j.app = entry.app AND j.type = entry.type AND j.unique_key = wanted_key
            AND coalesce(j.tenant, '') = tenant AND sees_the_present
            AND (NOT entry.options ? 'debounce' OR j.debounce IS NOT NULL AND j.attempt = 0)
        UNION ALL
        SELECT i.id FROM jobyard.inbox i
        WHERE i.unique_key = wanted_key AND coalesce(i.options ->> 'tenant', '') = tenant
            AND i.app || '' = entry.app AND i.type = entry.type AND i.existing_id IS NULL
            AND (sees_the_present OR i.transaction = pg_current_xact_id_if_assigned())
            AND (NOT entry.options ? 'debounce' OR i.options ? 'debounce')
            -- One whose own duplicate has completed meanwhile will be skipped, so it cannot stand in.
            AND (i.options ? 'debounce' OR NOT EXISTS (
                SELECT FROM jobyard.finished_jobs f
                WHERE f.app = entry.app AND f.type = entry.type AND f.unique_key = wanted_key
                    AND coalesce(f.tenant, '') = tenant AND f.finished_at > i.created_at AND f.state = 'completed'
                OFFSET 0
            ))
        LIMIT 1;
    END IF;
    IF duplicate IS NULL AND entry.options ? 'task_id' AND sees_the_present THEN
        SELECT s.run_id INTO duplicate FROM jobyard.task_states s WHERE s.task_id = (entry.options -> 'task_id')::bigint;
    END IF;
    RETURN duplicate;
END $$;

-- Appends checked entries to the inbox, and returns their ids and the positions of those that existed.
-- A duplicate that this transaction cannot see is found later, when a turn admits the entry.
-- If a tenant's quota has no room, it appends none, and `refusal` says so.
CREATE FUNCTION jobyard.try_append(
    entries jobyard.entry[], caller text, started_by text, parent bigint,
    OUT ids bigint[], OUT existing integer[], OUT refusal text
) LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    entry jobyard.entry;
    repeated bigint;
    duplicate bigint;
    new_id bigint;
    refs jsonb;
    quota_number bigint;
    appended bigint[] := '{}';
BEGIN
    ids := '{}';
    existing := '{}';
    FOREACH entry IN ARRAY entries LOOP
        IF entry.options ? 'task_id' THEN
            PERFORM jobyard.check_run_options(entry, parent);
        END IF;
        IF entry.options ?| '{ref, depends_on}' THEN
            refs := coalesce(refs, jobyard.checked_refs(entries), '{}');
            IF entry.options ? 'depends_on' THEN
                entry.options := entry.options || jsonb_build_object('depends_on', ARRAY(
                    SELECT CASE jsonb_typeof(e) WHEN 'string' THEN ids[(refs -> (e #>> '{}'))::integer] ELSE e::bigint END
                    FROM jsonb_array_elements(entry.options -> 'depends_on') e));
            END IF;
        END IF;
        repeated := CASE WHEN entry.options ? 'idempotency_key' THEN jobyard.job_with_key(
            entry.app, entry.type, entry.options ->> 'tenant', caller, entry.options ->> 'idempotency_key') END;
        duplicate := CASE WHEN repeated IS NULL AND entry.options ?| '{unique, task_id}' THEN jobyard.duplicate_for(entry) END;
        IF repeated IS NULL AND (duplicate IS NULL OR entry.options ?| '{idempotency_key, debounce}') THEN
            quota_number := NULL;
            IF entry.options ? 'quota' AND duplicate IS NULL THEN
                quota_number := jobyard.next_quota_number(entry.app, entry.options ->> 'tenant', (entry.options -> 'quota')::bigint);
                IF quota_number IS NULL THEN
                    DELETE FROM jobyard.inbox WHERE id = ANY (appended);
                    refusal := format(
                        'tenant %s would have more than %s waiting jobs in %s: try again once some have started, '
                        'or have an admin raise its tenant_max_waiting', entry.options -> 'tenant', entry.options -> 'quota', entry.app);
                    RETURN;
                END IF;
            END IF;
            new_id := nextval('jobyard.job_ids');
            appended := appended || new_id;
            INSERT INTO jobyard.inbox (
                id, uuid, app, type, args, options, caller, started_by, parent, unique_key, idempotency_key, existing_id,
                quota_number
            ) VALUES (
                new_id, jobyard.uuid_for(new_id), entry.app, entry.type, entry.args, entry.options - 'task_id' - 'quota', caller,
                coalesce(started_by, caller), parent, entry.options ->> 'unique', entry.options ->> 'idempotency_key', duplicate,
                quota_number
            );
        END IF;
        IF coalesce(repeated, duplicate) IS NOT NULL THEN
            existing := existing || cardinality(ids);
            IF entry.options ? 'ref' THEN
                PERFORM pg_advisory_xact_lock_shared(jobyard.keeping_lock(entry.app, coalesce(repeated, duplicate)));
            END IF;
        END IF;
        ids := ids || coalesce(repeated, duplicate, new_id);
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION jobyard.append(
    entries jobyard.entry[], caller text, started_by text DEFAULT NULL, parent bigint DEFAULT NULL,
    OUT ids bigint[], OUT existing integer[]
) LANGUAGE plpgsql AS $$
DECLARE
    tried record := jobyard.try_append(entries, caller, started_by, parent);
BEGIN
    IF tried.refusal IS NOT NULL THEN
        PERFORM jobyard.refuse(tried.refusal, 'JY429');
    END IF;
    ids := tried.ids;
    existing := tried.existing;
END $$;

CREATE OR REPLACE FUNCTION jobyard.enqueue(app text, type text, args anycompatible DEFAULT '{}', options anycompatible DEFAULT '{}')
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
DECLARE
    caller text := 'sql:' || jobyard.calling_role();
    new_id bigint;
    accepted record;
BEGIN
    -- A job with no options, whose type has no queue and is no task, takes one statement. That saves a fifth.
    IF options IS NULL OR options::text = '{}' THEN
        INSERT INTO jobyard.inbox (id, uuid, app, type, args, options, caller, started_by)
        SELECT plain.id, jobyard.uuid_for(plain.id), enqueue.app, enqueue.type,
            jobyard.checked_args(coalesce(enqueue.args::json, '{}')), '{}', caller, caller
        FROM (
            SELECT nextval('jobyard.job_ids') AS id FROM jobyard.definitions d
            WHERE d.app = enqueue.app COLLATE "C" AND d.kind = 'type' AND d.name = enqueue.type COLLATE "C"
                AND NOT d.defaults || d.overrides ? 'queue'
                AND NOT EXISTS (SELECT FROM jobyard.task_from_code(enqueue.app, enqueue.type))
        ) plain
        RETURNING id INTO new_id;
        IF FOUND THEN
            RETURN new_id;
        END IF;
    END IF;
    accepted := jobyard.append(
        ARRAY[jobyard.checked_entry(app, type, coalesce(args::json, '{}'), coalesce(options::json, '{}'))], caller);
    IF accepted.existing <> '{}' THEN
        RAISE NOTICE 'job % exists already', accepted.ids[1];
    END IF;
    RETURN accepted.ids[1];
END $$;

-- For the Python client. It returns a refusal where the two above raise it, which leaves the caller's
-- transaction usable. Anyone may call it, and it serves those who may call `enqueue` or `enqueue_many`.
CREATE OR REPLACE FUNCTION jobyard.try_enqueue(jobs text, parent bigint)
RETURNS text LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
DECLARE
    caller text := jobyard.calling_role();
    entries jobyard.entry[];
    starter text;
    tried record;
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
        IF jobs ~ '"(tenant|owner|queue)"' THEN
            PERFORM jobyard.check_run_options(entry, parent) FROM unnest(entries) entry WHERE entry.options ? 'task_id';
        END IF;
        IF jobs ~ '"(ref|depends_on)"' THEN
            PERFORM jobyard.checked_refs(entries);
        END IF;
    EXCEPTION WHEN data_exception OR program_limit_exceeded OR insufficient_privilege THEN
        RETURN json_build_object('error', json_build_object('message', SQLERRM, 'code',
            CASE left(SQLSTATE, 2) WHEN '42' THEN 'forbidden' WHEN '54' THEN 'too_large' ELSE 'invalid' END));
    END;
    IF parent IS NOT NULL THEN
        starter := jobyard.starter_of(parent, (entries[1]).app);
    END IF;
    tried := jobyard.try_append(entries, 'sql:' || caller, starter, CASE WHEN starter IS NOT NULL THEN parent END);
    IF tried.refusal IS NOT NULL THEN
        RETURN json_build_object('error', json_build_object('message', tried.refusal, 'code', 'full'));
    END IF;
    RETURN json_build_object('value', json_build_object('ids', tried.ids, 'existing', tried.existing));
END $$;

ALTER FUNCTION jobyard.enqueue SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan;
ALTER FUNCTION jobyard.enqueue_many SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan;
ALTER FUNCTION jobyard.try_enqueue SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan;

REVOKE ALL ON FUNCTION jobyard.inbox_arrivals, jobyard.scoped_key, jobyard.was_made_for, jobyard.job_with_key,
    jobyard.keeping_lock, jobyard.keep_dependencies, jobyard.not_kept, jobyard.checked_args, jobyard.check_run_options,
    jobyard.duplicate_for, jobyard.try_append FROM PUBLIC;
