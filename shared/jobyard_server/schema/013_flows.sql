-- Flows: the calls that handlers have made, their children, and the signals that have come for them.

-- The scheduler's `Flow`, from the job's first durable call on.
ALTER TABLE jobyard.jobs ADD IF NOT EXISTS flow jsonb;
-- Some flow has it in `children`.
ALTER TABLE jobyard.jobs ADD IF NOT EXISTS is_child boolean NOT NULL DEFAULT false;
DROP INDEX CONCURRENTLY IF EXISTS jobyard.live_jobs_changed;
CREATE INDEX CONCURRENTLY live_jobs_changed ON jobyard.live_jobs (app, id) WHERE reason = 'changed';
-- The flows from which the search for circles starts.
DROP INDEX CONCURRENTLY IF EXISTS jobyard.live_jobs_awaited_flows;
CREATE INDEX CONCURRENTLY live_jobs_awaited_flows ON jobyard.live_jobs (id)
    WHERE reason = 'children' AND (lane_role IS NOT NULL OR awaited OR is_child);
DROP INDEX CONCURRENTLY IF EXISTS jobyard.finished_jobs_holding_lanes;
CREATE INDEX CONCURRENTLY finished_jobs_holding_lanes ON jobyard.finished_jobs (id) WHERE lane_role = 'first';
DROP INDEX CONCURRENTLY IF EXISTS jobyard.finished_jobs_undo_failed;
CREATE INDEX CONCURRENTLY finished_jobs_undo_failed ON jobyard.finished_jobs (id) WHERE flow ? 'undo_failed';
DROP INDEX CONCURRENTLY IF EXISTS jobyard.live_jobs_parent;
CREATE INDEX CONCURRENTLY live_jobs_parent ON jobyard.live_jobs (parent, id) WHERE parent IS NOT NULL;
DROP INDEX CONCURRENTLY IF EXISTS jobyard.finished_jobs_parent;
CREATE INDEX CONCURRENTLY finished_jobs_parent ON jobyard.finished_jobs (parent, id) WHERE parent IS NOT NULL;
DROP INDEX CONCURRENTLY IF EXISTS jobyard.finished_jobs_parent_not_completed;
CREATE INDEX CONCURRENTLY finished_jobs_parent_not_completed ON jobyard.finished_jobs (parent, id)
    WHERE parent IS NOT NULL AND state <> 'completed';
DROP INDEX CONCURRENTLY IF EXISTS jobyard.inbox_signals;
CREATE INDEX CONCURRENTLY inbox_signals ON jobyard.inbox (existing_id) WHERE options ? 'signal';

-- The services stop here.

-- A flow that has ended keeps its lane until its children have stopped and its undo jobs have run.
ALTER TABLE jobyard.finished_jobs DROP CONSTRAINT is_in_a_phase, ADD CONSTRAINT is_in_a_phase CHECK (
    stop IS NULL AND (token IS NULL OR reason IS NOT DISTINCT FROM 'deleted')
    AND (lane_role IS DISTINCT FROM 'first' OR (flow ? 'winds_down') IS true)
) NOT VALID;

-- Whom the job has yet to see to: its 'dependents', its 'children', or the 'flows' whose child it is.
ALTER TABLE jobyard.unsettled ADD topic text COLLATE "C" NOT NULL DEFAULT 'dependents',
    DROP CONSTRAINT unsettled_pkey, ADD PRIMARY KEY (app, topic, job_id);

-- Each flow's durable calls, from position 0.
CREATE TABLE jobyard.calls (
    job_id bigint NOT NULL,
    position integer NOT NULL,
    -- The bytes of the flow's stored values, up to and with this one.
    size integer NOT NULL,
    started_at timestamptz NOT NULL,
    -- Null while it waits. A sleep has its end here from the start.
    finished_at timestamptz,
    kind text NOT NULL CHECK (kind IN ('step', 'sleep', 'wait_for', 'run', 'run_all', 'undo', 'changed')),
    name text NOT NULL,
    -- A step's result, or the value of the signal that a wait took.
    value json,
    -- An error that the handler caught, or the timeout of a wait.
    error_type text,
    error text,
    -- For a wait: the signals that end it, or the one that did; its timeout; and the JSON Schema of their value.
    signals jsonb,
    until timestamptz,
    schema json,
    -- For a call with children: how many it has, and how many of those are 'open' or have ended in each state.
    children integer,
    counts jsonb,
    PRIMARY KEY (job_id, position)
);

-- The jobs of each `run`, `run_all` and `undo`, by their number from 0. A row counts only once its call is stored,
-- and only if its number is below that call's `children`. Others are left from a call that broke off or was forgotten.
CREATE TABLE jobyard.children (
    flow_id bigint NOT NULL,
    position integer NOT NULL,
    number integer NOT NULL,
    -- Null until the job has been made.
    job_id bigint,
    -- The work of starting it, in bytes of `job`.
    size integer NOT NULL,
    is_undo boolean NOT NULL,
    -- False if the job was there already, and had the same `unique` or idempotency key.
    is_own boolean NOT NULL DEFAULT false,
    type text NOT NULL,
    -- Null until it is started, 'open' until it has ended, and then its state. That is kept with what follows, so a
    -- replay gets the same outcome whatever becomes of the job.
    state text,
    reason text,
    error text,
    result json,
    -- What to enqueue. Kept until the job has completed, in case that it is needed again after its retention.
    job json,
    PRIMARY KEY (flow_id, position, number)
);
-- The || keeps it from the statements that look for a job's open rows, which would walk all of it.
CREATE INDEX ON jobyard.children (flow_id, position, number) WHERE state || '' = 'open';
CREATE INDEX ON jobyard.children (job_id) WHERE is_own;
CREATE INDEX ON jobyard.children (job_id) WHERE NOT is_own AND state = 'open';

CREATE TABLE jobyard.signals (
    job_id bigint NOT NULL,
    -- Orders a job's signals.
    id bigint GENERATED ALWAYS AS IDENTITY,
    at timestamptz NOT NULL,
    name text COLLATE "C" NOT NULL,
    by text NOT NULL,
    state text NOT NULL DEFAULT 'untaken' CHECK (state IN ('untaken', 'taken', 'set_aside')),
    -- Once it is taken, its call has this.
    value json,
    -- Why it was set aside.
    error text,
    PRIMARY KEY (job_id, id)
);
CREATE INDEX ON jobyard.signals (job_id, name, id) WHERE state = 'untaken';

-- Flows that retention has deleted. Their calls and children can be millions, and follow in batches.
CREATE TABLE jobyard.deleted_flows (id bigint PRIMARY KEY);

-- Signals by SQL ------------------------------------------------------------------------------------------

-- False if the value plainly has another shape than the JSON Schema. Formats and ranges are left to the handler.
CREATE FUNCTION jobyard.has_shape(value jsonb, schema jsonb, root jsonb) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$
#variable_conflict use_variable
DECLARE
    kind text := jsonb_typeof(value);
BEGIN
    IF jsonb_typeof(schema) IS DISTINCT FROM 'object' THEN
        RETURN schema IS DISTINCT FROM 'false';
    ELSIF schema ? '$ref' THEN
        RETURN jobyard.has_shape(value, root #> string_to_array(substr(schema ->> '$ref', 3), '/'), root);
    ELSIF schema ?| '{anyOf, oneOf}' THEN
        RETURN EXISTS (
            SELECT FROM jsonb_array_elements(coalesce(schema -> 'anyOf', schema -> 'oneOf')) choices (choice)
            WHERE jobyard.has_shape(value, choice, root));
    ELSIF NOT schema -> 'type' ? kind AND NOT (kind = 'number'
            AND (schema -> 'type' ? 'integer' AND value::text ~ '^-?[0-9]+$' OR schema @> '{"format": "decimal"}'))
        OR NOT schema -> 'enum' @> jsonb_build_array(value) OR schema -> 'const' <> value
    THEN
        RETURN false;
    ELSIF kind = 'object' THEN
        RETURN value ?& ARRAY(SELECT jsonb_array_elements_text(schema -> 'required')) AND NOT EXISTS (
            SELECT FROM jsonb_each(value) member WHERE NOT schema ? 'patternProperties' AND NOT jobyard.has_shape(
                member.value, coalesce(schema -> 'properties' -> member.key, schema -> 'additionalProperties'), root));
    ELSIF kind = 'array' THEN
        RETURN NOT EXISTS (
            SELECT FROM jsonb_array_elements(value) WITH ORDINALITY items (item, number) WHERE NOT jobyard.has_shape(
                item, coalesce(schema -> 'prefixItems' -> (number::integer - 1), schema -> 'items'), root));
    END IF;
    RETURN true;
END $$;

-- The start of the JSON Schema that the value does not fit, if the job is waiting for this very signal.
CREATE FUNCTION jobyard.schema_against(job_id bigint, name text, value json) RETURNS text LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    schema json;
BEGIN
    SELECT last.schema INTO schema
    FROM (SELECT * FROM jobyard.calls c WHERE c.job_id = job_id ORDER BY c.position DESC LIMIT 1) last
    WHERE last.finished_at IS NULL AND last.signals ? name AND (last.until <= clock_timestamp()) IS NOT true AND NOT EXISTS (
        SELECT FROM jobyard.signals s WHERE s.job_id = job_id AND s.state = 'untaken' AND last.signals ? s.name OFFSET 0);
    IF schema IS NULL THEN
        RETURN NULL;
    END IF;
    BEGIN
        RETURN CASE WHEN NOT jobyard.has_shape(value::jsonb, schema::jsonb, schema::jsonb) THEN left(schema::text, 1000) END;
    EXCEPTION WHEN data_exception THEN
        -- jsonb cannot hold NUL, or every number. The handler judges these.
        RETURN NULL;
    END;
END $$;

-- The job that the signal is for. With `types`, it must be a job of that app and of one of those.
CREATE FUNCTION jobyard.checked_signal(
    job_id bigint, name text, value json, of_app text, types text[], OUT app text, OUT type text
) LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    state text;
    schema text;
BEGIN
    IF (name ~ '^[^./{}][^/{}]*$' AND length(name) <= 256) IS NOT true THEN
        PERFORM jobyard.refuse('name: give 1 to 256 characters without /, { and }, the first of which is no dot');
    END IF;
    PERFORM jobyard.checked_args(value, 'value');
    SELECT j.app, j.type, j.state INTO app, type, state FROM jobyard.all_jobs j WHERE j.id = job_id LIMIT 1;
    IF state IS NULL OR app <> of_app OR type <> ALL (types) THEN
        PERFORM jobyard.refuse(format('there is no job %s', job_id) || coalesce(' of type ' || types[1], ''), 'no_data_found');
    ELSIF state NOT IN ('waiting', 'running') THEN
        PERFORM jobyard.refuse(
            format('job %s has ended as %s, and takes no more signals', job_id, state), 'object_not_in_prerequisite_state');
    ELSIF (SELECT count(*) FROM jobyard.signals s WHERE s.job_id = job_id AND s.state = 'untaken')
        + (SELECT count(*) FROM jobyard.inbox i WHERE i.existing_id = job_id AND i.options ? 'signal') >= 1000
    THEN
        PERFORM jobyard.refuse(
            format('job %s has reached the limit of 1,000 signals that it has yet to take', job_id), 'program_limit_exceeded');
    END IF;
    schema := jobyard.schema_against(job_id, name, value);
    IF schema IS NOT NULL THEN
        PERFORM jobyard.refuse(format('value: it does not fit what job %s waits for, whose JSON Schema is %s', job_id, schema));
    END IF;
END $$;

-- A signal goes through the inbox, as a row that names an existing job.
CREATE FUNCTION jobyard.append_signal(app text, type text, job_id bigint, name text, value json) RETURNS void LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO jobyard.inbox (id, uuid, app, type, args, options, caller, started_by, existing_id)
    SELECT id, jobyard.uuid_for(id), append_signal.app, append_signal.type, value, jsonb_build_object('signal', name),
        caller, caller, job_id
    FROM nextval('jobyard.job_ids') id, concat('sql:', jobyard.calling_role()) caller;
END;

CREATE FUNCTION jobyard.signal(job_id bigint, name text, value anycompatible DEFAULT 'null')
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    given json := coalesce(value::json, 'null');
    job record := jobyard.checked_signal(job_id, name, given, NULL, NULL);
BEGIN
    PERFORM jobyard.append_signal(job.app, job.type, job_id, name, given);
END $$;

-- For the Python client, as `try_enqueue` is. `request` has the app, the names of the job's type, and the signal's name.
CREATE FUNCTION jobyard.try_signal(value text, job_id bigint, request text)
RETURNS text LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    asked record;
    job record;
BEGIN
    BEGIN
        IF NOT has_function_privilege(jobyard.calling_role(), 'jobyard.signal(bigint, text, anycompatible)', 'EXECUTE') THEN
            PERFORM jobyard.refuse(format(
                'the role %1$I may not send signals: GRANT EXECUTE ON FUNCTION jobyard.signal TO %1$I',
                jobyard.calling_role()), 'insufficient_privilege');
        END IF;
        SELECT * INTO asked FROM json_to_record(request::json) r (app text, types text[], name text);
        job := jobyard.checked_signal(job_id, asked.name, value::json, asked.app, asked.types);
    EXCEPTION WHEN data_exception OR program_limit_exceeded OR insufficient_privilege OR no_data_found
        OR object_not_in_prerequisite_state
    THEN
        RETURN json_build_object('error', json_build_object('message', SQLERRM, 'code', CASE left(SQLSTATE, 2)
            WHEN '42' THEN 'forbidden' WHEN '54' THEN 'too_large' WHEN '55' THEN 'conflict' WHEN 'P0' THEN 'not_found'
            ELSE 'invalid' END));
    END;
    PERFORM jobyard.append_signal(job.app, job.type, job_id, asked.name, value::json);
    RETURN json_build_object('value', json_build_object('ids', ARRAY[job_id], 'existing', '[]'::json));
END $$;

REVOKE ALL ON FUNCTION jobyard.has_shape, jobyard.schema_against, jobyard.checked_signal, jobyard.append_signal,
    jobyard.signal FROM PUBLIC;
