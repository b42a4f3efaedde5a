-- An enqueue by SQL must be refused in the caller's own statement, where no Python runs. These functions
-- repeat the checks of `JobOptions` and `NewJob`, and a property test holds the two together.

CREATE FUNCTION jobyard.refuse(message text, code text DEFAULT 'invalid_parameter_value') RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION USING MESSAGE = message, ERRCODE = code;
END $$;

-- The nearest name is the one that shares the most pairs of letters.
CREATE FUNCTION jobyard.refuse_unknown(kind text, name text, known text[]) RETURNS void LANGUAGE sql
RETURN jobyard.refuse(format('unknown %s %s: %s', kind, to_json(left(name, 80)), coalesce((
    SELECT format('the nearest is "%s"', candidate) FROM unnest(known) candidate
    ORDER BY (
        SELECT count(*) FROM generate_series(1, least(length(name), 80) + 1) i
        WHERE strpos(lower('^' || candidate || '$'), substr(lower('^' || left(name, 81) || '$'), i, 2)) > 0
    )::float8 / (length(candidate) + length(name)) DESC, candidate
    LIMIT 1
), 'there are none')));

-- Like json_each, which fails on \u0000 anywhere in its input. So every \u escape is masked meanwhile.
-- A key stays masked if it has a NUL or a surrogate, which text might not hold.
CREATE FUNCTION jobyard.members(object json) RETURNS TABLE (key text, value json) LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT CASE WHEN strpos(m.key, E'\\u') = 0 OR m.key ~* E'\\\\u(0000|d[89a-f])' THEN m.key
            ELSE replace(to_json(m.key)::text, E'\\\\u', E'\\u')::json #>> '{}' END,
        replace(m.value::text, E'\\u005cu', E'\\u')::json
    FROM json_each(replace(object::text, E'\\u', E'\\u005cu')::json) m;
END;

CREATE FUNCTION jobyard.duration(field text, value jsonb) RETURNS interval LANGUAGE plpgsql AS $$
DECLARE
    written text := btrim(value #>> '{}', ' ');
    spelled text := CASE WHEN length(written) <= 100 THEN lower(written) END;
    number CONSTANT text := '[0-9]+(?:[.][0-9]+)?';
    clock text[] := regexp_match(spelled, '^(?:([0-9]+)[.])?([0-9]+):([0-5][0-9]):([0-5][0-9](?:[.][0-9]+)?)$');
    seconds numeric;
BEGIN
    IF spelled ~ format('^p(?=.)(%1$sw)?(%1$sd)?(t(?=.)(%1$sh)?(%1$sm)?(%1$ss)?)?$', number) THEN
        spelled := replace(substr(spelled, 2), 't', '');
    END IF;
    IF spelled ~ '^0+([.]0+)?$' THEN
        seconds := 0;
    ELSIF clock IS NOT NULL THEN
        seconds := ((coalesce(clock[1], '0')::numeric * 24 + clock[2]::numeric) * 60 + clock[3]::numeric) * 60
            + clock[4]::numeric;
    ELSIF spelled ~ format('^(%s *[a-z]+,? *)+$', number) THEN
        SELECT CASE WHEN count(*) = count(unit.seconds) THEN sum(part[1]::numeric * unit.seconds) END INTO seconds
        FROM regexp_matches(spelled, format('(%s) *([a-z]+)', number), 'g') part
        LEFT JOIN (VALUES
            ('ms|milliseconds?', 0.001), ('s|secs?|seconds?', 1), ('m|mins?|minutes?', 60),
            ('h|hrs?|hours?', 3600), ('d|days?', 86400), ('w|weeks?', 604800)
        ) unit (spellings, seconds) ON part[2] ~ format('^(%s)$', unit.spellings);
    ELSIF spelled ~ format('^(%s|[0-9]+:[0-5][0-9])$', number) THEN
        PERFORM jobyard.refuse(format('%s: %s is ambiguous: write its unit, like "15m", or "hh:mm:ss"', field, value));
    END IF;
    IF seconds IS NULL OR seconds > 36500::numeric * 86400 THEN
        PERFORM jobyard.refuse(format(
            '%s: %s is not a duration of up to 36500 days: write it like "00:15:00", "90s", "2 days" or "PT15M"',
            field, left(value::text, 80)));
    END IF;
    RETURN make_interval(secs => seconds);
END $$;

CREATE FUNCTION jobyard.is_text(value jsonb, shortest integer, longest integer) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN jsonb_typeof(value) = 'string' AND length(value #>> '{}') BETWEEN shortest AND longest;

CREATE FUNCTION jobyard.is_whole(value jsonb, lowest bigint, highest bigint) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN value::text ~ '^[0-9]+$' THEN value::numeric BETWEEN lowest AND highest ELSE false END;

-- The option's value as admission reads it.
CREATE FUNCTION jobyard.checked_option(name text, given json) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    known CONSTANT text[] := '{priority, run_at, delay, deadline, attempts, timeout, unique, idempotency_key,
        traceparent, tenant, owner, description, labels, content, queue, key, depends_on, always, ref}';
    value jsonb;
    fits boolean := true;
    wanted text;
BEGIN
    IF name <> ALL (known) THEN
        PERFORM jobyard.refuse_unknown('option', name, known);
    ELSIF strpos(replace(given::text, E'\\\\', ''), E'\\u0000') > 0 THEN
        PERFORM jobyard.refuse(format('%s: this text cannot hold NUL', name));
    END IF;
    value := given::jsonb;
    CASE
    WHEN value = 'null' THEN
        NULL;
    WHEN name = 'priority' THEN
        value := coalesce('{"high": 25, "medium": 50, "low": 75}'::jsonb -> (value #>> '{}'), value);
        fits := jobyard.is_whole(value, 0, 100);
        wanted := 'a number from 0 to 100, or "high", "medium" or "low"';
    WHEN name = 'attempts' THEN
        fits := jobyard.is_whole(value, 1, 1000000);
        wanted := 'a whole number from 1 to 1000000';
    WHEN name IN ('run_at', 'deadline') THEN
        fits := value #>> '{}' ~ '^[0-9]{4}-[0-9]{2}-[0-9]{2}[Tt ]([01][0-9]|2[0-3])'
            '(:[0-5][0-9]){2}([.][0-9]+)?([Zz]|[+-](0[0-9]|1[0-5]):?[0-5][0-9])$';
        wanted := 'a time with its zone, from 1970 to 8999, as in "2030-01-31T09:00:00+01:00"';
        -- The cast fails on a very long fraction.
        value := CASE WHEN fits THEN to_jsonb(regexp_replace(value #>> '{}', '(?<=[0-9]{9})[0-9]+', '')::timestamptz) END;
        fits := (value #>> '{}')::timestamptz <@ '[1970-01-01Z, 9000-01-01Z)'::tstzrange;
    WHEN name IN ('delay', 'timeout') THEN
        value := to_jsonb(extract(epoch FROM jobyard.duration(name, value)) || 's');
    WHEN name = 'traceparent' THEN
        fits := value #>> '{}' ~ '^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$';
        wanted := 'a W3C traceparent';
    WHEN name = 'description' THEN
        fits := jobyard.is_text(value, 0, 2000);
        wanted := 'text of up to 2000 characters';
    WHEN name = 'key' THEN
        fits := jobyard.is_text(value, 0, 256);
        wanted := 'text of up to 256 characters';
        value := nullif(value, '""');
    WHEN name = 'always' THEN
        fits := jsonb_typeof(value) = 'boolean';
        wanted := 'true or false';
    WHEN name = 'depends_on' THEN
        fits := CASE WHEN jsonb_typeof(value) = 'array' THEN (
            SELECT count(*) <= 10000 AND bool_and(jobyard.is_whole(e, 1, 9007199254740992) OR jobyard.is_text(e, 1, 256))
                IS NOT false
            FROM jsonb_array_elements(value) e) END;
        wanted := 'an array of up to 10000 job ids, or in a batch, refs of earlier entries';
    WHEN name = 'labels' THEN
        fits := CASE WHEN jsonb_typeof(value) = 'object' THEN (
            SELECT count(*) <= 32 AND bool_and(length(l.key) BETWEEN 1 AND 256 AND jobyard.is_text(l.value, 0, 256))
                IS NOT false
            FROM jsonb_each(value) l) END;
        wanted := 'an object of up to 32 labels, whose names and values are text of up to 256 characters';
    WHEN name = 'content' THEN
        fits := CASE WHEN jsonb_typeof(value) = 'object' THEN (
            SELECT bool_and(c.key IN ('name', 'link', 'owner', 'project') AND (c.value = 'null' OR CASE c.key
                WHEN 'link' THEN jobyard.is_text(c.value, 0, 2000) ELSE jobyard.is_text(c.value, 1, 256) END))
                IS NOT false
            FROM jsonb_each(value) c) END;
        wanted := 'an object with any of name, owner and project (up to 256 characters) and link (up to 2000)';
    ELSE
        fits := jobyard.is_text(value, 1, 256);
        wanted := 'text of 1 to 256 characters';
    END CASE;
    IF fits IS NOT true THEN
        PERFORM jobyard.refuse(format('%s: give %s', name, wanted));
    END IF;
    RETURN value;
END $$;

CREATE FUNCTION jobyard.check_args(args json) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    spelled text := args::text;
BEGIN
    IF json_typeof(args) <> 'object' THEN
        PERFORM jobyard.refuse('args: give an object that maps the handler''s parameters to values');
    ELSIF octet_length(spelled) > 262144 THEN
        PERFORM jobyard.refuse(
            format('args: %s bytes is past the limit of 256 KiB', octet_length(spelled)), 'program_limit_exceeded');
    ELSIF spelled ~* E'\\\\ud[89a-f]' AND regexp_replace(
        spelled, E'\\\\\\\\|\\\\ud[89ab]..\\\\ud[c-f]..', '', 'gi') ~* E'\\\\ud[89a-f]'
    THEN
        PERFORM jobyard.refuse('args: JSON cannot carry text with a lone surrogate');
    -- Counted in the text, because jsonb would drop a member whose key comes twice.
    ELSIF length(spelled) - length(translate(spelled, '[{', '')) > 64 AND EXISTS (
        SELECT FROM (
            SELECT sum(CASE WHEN bracket IN ('[', '{') THEN 1 ELSE -1 END) OVER (ROWS UNBOUNDED PRECEDING) AS depth
            FROM string_to_table(
                regexp_replace(spelled, E'"([^"\\\\]|\\\\.)*"|[^]"[{}]+', '', 'g'), NULL) bracket
        ) running WHERE depth > 64)
    THEN
        PERFORM jobyard.refuse('args: nested deeper than the limit of 64', 'program_limit_exceeded');
    END IF;
END $$;

CREATE FUNCTION jobyard.task_from_code(app text, type text) RETURNS SETOF jobyard.definitions LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM jobyard.definitions d
    WHERE d.app = task_from_code.app COLLATE "C" AND d.kind = 'task' AND d.name = task_from_code.type COLLATE "C"
        AND d.creator IS NULL AND NOT d.retired AND NOT d.deleted;
END;

-- To enqueue the type of a task from code is to run that task now.
CREATE FUNCTION jobyard.check_run_now(app text, type text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    why text := (
        SELECT CASE
            WHEN t.defaults || t.overrides @> '{"enabled": false}' THEN 'is disabled: enable it'
            WHEN (SELECT suspended FROM jobyard.task_states WHERE task_id = t.id) THEN 'is suspended: resume it'
            WHEN (SELECT a.defaults || a.overrides @> '{"allow_run_now": false}' FROM jobyard.definitions a
                WHERE a.app = t.app AND a.kind = 'app') THEN 'cannot be run now: its app has allow_run_now turned off'
        END FROM jobyard.task_from_code(app, type) t);
BEGIN
    IF why IS NOT NULL THEN
        PERFORM jobyard.refuse(format('task %s %s', type, why));
    END IF;
END $$;

-- The options with `queue` and `key` filled in from the type's settings.
CREATE FUNCTION jobyard.with_lane(app text, type text, settings jsonb, args json, options jsonb) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    queue text := coalesce(options ->> 'queue', settings ->> 'queue');
    queues text[];
    argument json;
BEGIN
    IF queue IS NULL THEN
        IF options ? 'key' THEN
            PERFORM jobyard.refuse(format(
                'key: a key picks a lane of a queue, and neither the job nor its type %s names one', type));
        END IF;
        RETURN options;
    END IF;
    queues := ARRAY(
        SELECT name FROM jobyard.definitions d WHERE d.app = with_lane.app COLLATE "C" AND kind = 'queue' AND NOT deleted);
    IF queue <> ALL (queues) THEN
        PERFORM jobyard.refuse_unknown('queue', queue, queues);
    END IF;
    IF settings ? 'key_field' AND NOT options ? 'key' THEN
        SELECT value INTO argument FROM jobyard.members(args) WITH ORDINALITY
        WHERE key = settings ->> 'key_field' ORDER BY ordinality DESC LIMIT 1;
        IF coalesce(argument::text !~ '^("|-?[0-9]+$)', true) THEN
            PERFORM jobyard.refuse(format(
                '%s: this argument is the job''s key, so give it as a whole number or text', settings ->> 'key_field'));
        END IF;
        argument := CASE json_typeof(argument) WHEN 'number' THEN to_json(argument::text) ELSE argument END;
        options := options || jsonb_strip_nulls(jsonb_build_object('key', jobyard.checked_option('key', argument)));
    END IF;
    RETURN options || jsonb_build_object('queue', queue);
END $$;

CREATE TYPE jobyard.entry AS (app text, type text, args json, options jsonb);

CREATE FUNCTION jobyard.checked_entry(app text, type text, args json, options json) RETURNS jobyard.entry
LANGUAGE plpgsql AS $$
DECLARE
    checked jsonb := '{}';
    missing jsonb;
    settings jsonb := (
        SELECT defaults || overrides FROM jobyard.definitions d
        WHERE d.app = checked_entry.app COLLATE "C" AND d.kind = 'type' AND d.name = checked_entry.type COLLATE "C");
BEGIN
    IF app IS NULL OR type IS NULL THEN
        PERFORM jobyard.refuse('a job needs an app and a type');
    ELSIF settings IS NULL THEN
        IF NOT EXISTS (SELECT FROM jobyard.apps WHERE name = app COLLATE "C") THEN
            PERFORM jobyard.refuse_unknown('app', app, ARRAY(SELECT name FROM jobyard.apps));
        END IF;
        PERFORM jobyard.refuse_unknown('type', type, ARRAY(
            SELECT name FROM jobyard.definitions d WHERE d.app = checked_entry.app COLLATE "C" AND d.kind = 'type'));
    ELSIF json_typeof(options) <> 'object' THEN
        PERFORM jobyard.refuse('options: give an object');
    END IF;
    PERFORM jobyard.check_run_now(app, type);
    PERFORM jobyard.check_args(args);
    IF options::text <> '{}' THEN
        SELECT coalesce(jsonb_strip_nulls(jsonb_object_agg(key, jobyard.checked_option(key, value))), '{}')
        INTO checked FROM jobyard.members(options);
    END IF;
    IF checked ?| '{run_at, delay, depends_on}' AND EXISTS (SELECT FROM jobyard.task_from_code(app, type)) THEN
        PERFORM jobyard.refuse(format(
            'to enqueue the task %s is to run it now: leave out run_at, delay and depends_on', type));
    ELSIF checked ?& '{run_at, delay}' THEN
        PERFORM jobyard.refuse('give run_at or delay, not both');
    ELSIF checked ? 'delay' THEN
        checked := checked - 'delay' || jsonb_build_object('run_at', clock_timestamp() + (checked ->> 'delay')::interval);
    END IF;
    IF checked ? 'depends_on' THEN
        SELECT e INTO missing FROM jsonb_array_elements(checked -> 'depends_on') e
        WHERE CASE WHEN jsonb_typeof(e) = 'number' THEN NOT EXISTS (
            SELECT FROM jobyard.all_jobs j WHERE j.id = e::bigint AND j.app || '' = checked_entry.app OFFSET 0) END;
        IF FOUND THEN
            PERFORM jobyard.refuse(format('depends_on: app %s has no job %s', app, missing));
        END IF;
    END IF;
    RETURN (app, type, args, jobyard.with_lane(app, type, settings, args, checked));
END $$;

-- Each entry's position by its ref. An entry can depend only on earlier ones, so no cycle can form.
CREATE FUNCTION jobyard.checked_refs(entries jobyard.entry[]) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    refs jsonb := (
        SELECT jsonb_object_agg(options ->> 'ref', ordinality ORDER BY ordinality DESC)
        FROM unnest(entries) WITH ORDINALITY WHERE options ? 'ref');
    fault text;
BEGIN
    SELECT format('jobs[%s]: ref: an earlier entry is also %s', ordinality - 1, options -> 'ref') INTO fault
    FROM unnest(entries) WITH ORDINALITY WHERE (refs -> (options ->> 'ref'))::bigint < ordinality
    UNION ALL
    SELECT format('jobs[%s]: depends_on: no earlier entry of its app has the ref %s', e.ordinality - 1, parent)
    FROM unnest(entries) WITH ORDINALITY e CROSS JOIN jsonb_array_elements(e.options -> 'depends_on') parent
    LEFT JOIN unnest(entries) WITH ORDINALITY p ON p.ordinality = (refs -> (parent #>> '{}'))::bigint
    WHERE jsonb_typeof(parent) = 'string' AND (p.ordinality < e.ordinality AND p.app = e.app) IS NOT true
    LIMIT 1;
    IF FOUND THEN
        PERFORM jobyard.refuse(fault);
    END IF;
    RETURN refs;
END $$;

-- The API has checked the size of what its caller sent, and adds to it.
CREATE FUNCTION jobyard.checked_entries(jobs json, most_bytes integer DEFAULT 8388608) RETURNS jobyard.entry[] LANGUAGE plpgsql AS $$
DECLARE
    entries jobyard.entry[] := '{}';
    job json;
    parts record;
BEGIN
    IF json_typeof(jobs) IS DISTINCT FROM 'array' THEN
        PERFORM jobyard.refuse('jobs: give an array of jobs');
    ELSIF octet_length(jobs::text) > most_bytes OR json_array_length(jobs) > 10000 THEN
        PERFORM jobyard.refuse('the batch is past the limit of 10000 jobs and 8 MiB', 'program_limit_exceeded');
    END IF;
    BEGIN
        FOR job IN SELECT json_array_elements(jobs) LOOP
            IF json_typeof(job) <> 'object' THEN
                PERFORM jobyard.refuse('give an object with app, type and args');
            END IF;
            SELECT min(value::text) FILTER (WHERE key = 'app')::json #>> '{}' AS app,
                   min(value::text) FILTER (WHERE key = 'type')::json #>> '{}' AS type,
                   coalesce(min(value::text) FILTER (WHERE key = 'args'), '{}')::json AS args,
                   coalesce(json_object_agg(key, value) FILTER (WHERE key NOT IN ('app', 'type', 'args')), '{}') AS options
            INTO parts FROM jobyard.members(job);
            entries := entries || jobyard.checked_entry(parts.app, parts.type, parts.args, parts.options);
        END LOOP;
    EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
        PERFORM jobyard.refuse(format('jobs[%s]: %s', cardinality(entries), SQLERRM), SQLSTATE);
    END;
    RETURN entries;
END $$;
