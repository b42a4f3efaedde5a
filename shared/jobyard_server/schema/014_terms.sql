-- Limits for each key, back-offs, debouncing, and each tenant's own terms and quota.

-- Both are described in the scheduler's `Job`.
ALTER TABLE jobyard.jobs ADD IF NOT EXISTS gate_keys text COLLATE "C", ADD IF NOT EXISTS debounce smallint;
DROP INDEX CONCURRENTLY IF EXISTS jobyard.live_jobs_new_line;
CREATE INDEX CONCURRENTLY live_jobs_new_line ON jobyard.live_jobs
    (app, type, coalesce(queue, ''), slots, priority, newest_only, coalesce(tenant, ''), coalesce(gate_keys, ''), due_at, id)
    WHERE state = 'waiting' AND due_at IS NOT NULL;
DROP INDEX CONCURRENTLY IF EXISTS jobyard.live_jobs_new_unique;
CREATE UNIQUE INDEX CONCURRENTLY live_jobs_new_unique ON jobyard.live_jobs
    (app, type, coalesce(tenant, ''), unique_key, coalesce(debounce, 0)) WHERE unique_key IS NOT NULL;

-- Only for a tenant that has a quota: see `next_quota_number`.
ALTER TABLE jobyard.inbox ADD IF NOT EXISTS quota_number bigint;
DROP INDEX CONCURRENTLY IF EXISTS jobyard.inbox_quota_numbers;
CREATE INDEX CONCURRENTLY inbox_quota_numbers ON jobyard.inbox ((options ->> 'tenant'), app, quota_number)
    WHERE quota_number IS NOT NULL;

-- The services stop here.

DROP INDEX jobyard.live_jobs_line, jobyard.live_jobs_unique;
ALTER INDEX jobyard.live_jobs_new_line RENAME TO live_jobs_line;
ALTER INDEX jobyard.live_jobs_new_unique RENAME TO live_jobs_unique;

ALTER TABLE jobyard.starts ADD key text COLLATE "C" NOT NULL DEFAULT '';

-- The columns are those of a `GateKey` and a `BackOff`.
CREATE TABLE jobyard.back_offs (
    app text COLLATE "C" NOT NULL,
    owner text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    tenant text COLLATE "C",
    key text COLLATE "C",
    next_at timestamptz NOT NULL,
    spaced integer NOT NULL,
    ends_at timestamptz NOT NULL
);
-- Null stands for all tenants or keys, and must differ from empty text, which stands for jobs that have none.
CREATE UNIQUE INDEX ON jobyard.back_offs (app, owner, name, coalesce('=' || tenant, ''), coalesce('=' || key, ''));
CREATE INDEX ON jobyard.back_offs (ends_at);

-- For apps that have a quota: how many waiting jobs each tenant has, if any. The row with an empty tenant holds the id
-- up to which jobs are counted.
CREATE TABLE jobyard.waiting_counts (
    app text COLLATE "C" NOT NULL,
    tenant text COLLATE "C" NOT NULL,
    jobs bigint NOT NULL,
    PRIMARY KEY (app, tenant)
) WITH (fillfactor = 50, autovacuum_vacuum_scale_factor = 0.05);

-- A tenant's terms are a definition of the kind 'tenant', with this as its name. The row of a deleted definition
-- stays, and must not say who the tenant was.
CREATE FUNCTION jobyard.name_of_terms(tenant text) RETURNS text LANGUAGE sql STABLE
RETURN encode(sha256(convert_to(tenant, 'UTF8')), 'hex');

CREATE FUNCTION jobyard.quota_of(app text, tenant text) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
BEGIN
    RETURN (
        SELECT quota FROM (
            SELECT d.overrides #> ARRAY['app', app, 'tenant_max_waiting'] FROM jobyard.definitions d
            WHERE d.app = app COLLATE "C" AND d.kind = 'tenant' AND d.name = jobyard.name_of_terms(tenant) COLLATE "C"
            UNION ALL
            SELECT (d.defaults || d.overrides) -> 'tenant_max_waiting' FROM jobyard.definitions d
            WHERE d.app = app COLLATE "C" AND d.kind = 'app'
        ) given (quota) WHERE jsonb_typeof(quota) = 'number' LIMIT 1
    );
END $$;

-- The number of the tenant's next entry in the inbox, or null if it has no room for one. The span of the numbers tells
-- how many entries there are at most, so a long transaction need not count its own again for each.
CREATE FUNCTION jobyard.next_quota_number(app text, tenant text, quota bigint) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    next_number bigint;
BEGIN
    WITH entries AS NOT MATERIALIZED (
        SELECT quota_number FROM jobyard.inbox i
        WHERE i.options ->> 'tenant' = tenant AND i.app = app COLLATE "C" AND quota_number IS NOT NULL
    )
    SELECT last + 1 INTO next_number FROM (
        SELECT coalesce((SELECT quota_number FROM entries ORDER BY 1 LIMIT 1), 1) AS first,
            coalesce((SELECT quota_number FROM entries ORDER BY 1 DESC LIMIT 1), 0) AS last,
            quota - coalesce((
                SELECT jobs FROM jobyard.waiting_counts c WHERE c.app = app COLLATE "C" AND c.tenant = tenant COLLATE "C"
            ), 0) AS room
        OFFSET 0
    ) known
    WHERE last - first + 1 < room OR (SELECT count(*) FROM entries) < room;
    RETURN next_number;
END $$;

REVOKE ALL ON FUNCTION jobyard.name_of_terms, jobyard.quota_of, jobyard.next_quota_number FROM PUBLIC;

-- As before, with `debounce` and `max_delay`.
CREATE OR REPLACE FUNCTION jobyard.checked_option(name text, given json) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    known CONSTANT text[] := '{priority, run_at, delay, deadline, attempts, timeout, unique, idempotency_key,
        traceparent, tenant, owner, description, labels, content, queue, key, depends_on, always, ref, debounce, max_delay}';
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
    WHEN name IN ('delay', 'timeout', 'debounce', 'max_delay') THEN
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

-- Every accepted job, those still in the inbox too. A deleted task's runs show neither it nor its content.
-- The first half has subqueries and no joins, so that it can be read in the order of an index. Both
-- halves must have the same types, or PostgreSQL works out every column for every row.
CREATE OR REPLACE VIEW jobyard.all_jobs AS
SELECT id, uuid, app, type, task_id, queue, key, tenant, unique_key, system, started_by, parent, description, labels,
       (SELECT name FROM jobyard.definitions WHERE id = task_id AND NOT deleted) AS task,
       CASE WHEN task_id IS NULL OR (SELECT NOT deleted FROM jobyard.definitions WHERE id = task_id) THEN owner END AS owner,
       CASE WHEN task_id IS NULL OR (SELECT NOT deleted FROM jobyard.definitions WHERE id = task_id) THEN content END AS content,
       content ->> 'name' AS content_name,
       args, slots, attempts, deadline, state, reason, priority, created_at, run_at, due_at, newest_only, attempt,
       token, server_id, server, started_at, finished_at, progress, progress_message, stop, cancel, duplicate_of, error,
       result, slots_taken, claiming, paused, removed, lane_role, lane_position,
       CASE WHEN lane_role = 'behind' THEN (
           SELECT to_jsonb(first) FROM (
               SELECT id, app, tenant, started_by, system, state, reason, due_at, lane_role FROM jobyard.jobs
               WHERE app = j.app AND queue = j.queue AND coalesce(lane_tenant, '') = coalesce(j.lane_tenant, '')
                   AND coalesce(key, '') = coalesce(j.key, '') AND lane_role IS NOT NULL
               ORDER BY lane_position LIMIT 1
           ) first
       ) END AS first_in_lane,
       ARRAY(SELECT parent_id FROM jobyard.dependencies WHERE job_id = j.id ORDER BY 1) AS depends_on,
       ARRAY(SELECT parent_id FROM jobyard.dependencies WHERE job_id = j.id AND standing = 'open' ORDER BY 1) AS waits_for,
       lane_tenant, gate_keys, debounce
FROM jobyard.jobs j
UNION ALL
SELECT i.id, i.uuid, i.app, i.type, NULL, (i.options ->> 'queue') COLLATE "C", (i.options ->> 'key') COLLATE "C",
       (i.options ->> 'tenant') COLLATE "C", i.unique_key, coalesce((s.settings -> 'system')::boolean, false),
       i.started_by, i.parent, i.options ->> 'description', i.options -> 'labels',
       NULL, i.options ->> 'owner', i.options -> 'content', i.options -> 'content' ->> 'name',
       i.args, 1, (i.options -> 'attempts')::integer, (i.options ->> 'deadline')::timestamptz, 'waiting'::text COLLATE "C",
       CASE WHEN i.options ? 'run_at' THEN 'scheduled' END,
       coalesce(i.options -> 'priority', s.settings -> 'priority', '50')::smallint, i.created_at,
       (i.options ->> 'run_at')::timestamptz, coalesce((i.options ->> 'run_at')::timestamptz, i.created_at), false, 0,
       NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
       NULL, NULL, NULL, false, NULL, NULL, NULL, NULL,
       ARRAY(SELECT jsonb_array_elements(i.options -> 'depends_on')::bigint), '{}',
       (SELECT i.options ->> 'tenant' FROM jobyard.definitions q
        WHERE q.app = i.app AND q.kind = 'queue' AND q.name = i.options ->> 'queue' AND q.lanes_per_tenant) COLLATE "C",
       NULL, NULL
FROM jobyard.inbox i
LEFT JOIN LATERAL (
    SELECT defaults || overrides AS settings FROM jobyard.definitions d
    WHERE d.app = i.app AND d.kind = 'type' AND d.name = i.type
) s ON true
WHERE i.existing_id IS NULL;
