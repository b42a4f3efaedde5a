-- Names and keys compare byte by byte ("C"), which is fast and does not shift with the operating system.

-- Owned by the settings-service -----------------------------------------------------------------------

CREATE TABLE jobyard.apps (
    name text COLLATE "C" PRIMARY KEY,
    -- Rises with every change to the app's definitions, so a reader knows when to load them again.
    version bigint NOT NULL DEFAULT 0
);

-- Each distinct declaration that an app's code has made.
CREATE TABLE jobyard.releases (
    app text COLLATE "C" NOT NULL REFERENCES jobyard.apps,
    release text COLLATE "C" NOT NULL,
    rank bigint GENERATED ALWAYS AS IDENTITY,
    version text,
    types text[] NOT NULL,
    declaration json NOT NULL,
    -- Declared last, and no server of it has been seen since: until then it counts as running.
    awaited_until timestamptz,
    in_force boolean NOT NULL DEFAULT false,
    PRIMARY KEY (app, release)
);

CREATE TABLE jobyard.definitions (
    app text COLLATE "C" NOT NULL REFERENCES jobyard.apps,
    kind text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    release text COLLATE "C",
    defaults jsonb NOT NULL,
    overrides jsonb NOT NULL DEFAULT '{}',
    args_schema json,
    changed_in bigint NOT NULL,
    PRIMARY KEY (app, kind, name)
);
CREATE INDEX ON jobyard.definitions (app, changed_in);

CREATE TABLE jobyard.tokens (
    name text COLLATE "C" PRIMARY KEY,
    hash text COLLATE "C" NOT NULL UNIQUE,
    role text NOT NULL CHECK (role IN ('user', 'viewer', 'operator', 'admin')),
    apps text[],
    tenants text[],
    email text,
    expires_at timestamptz,
    created_at timestamptz NOT NULL DEFAULT now()
);

-- Owned by the scheduler ------------------------------------------------------------------------------

CREATE SEQUENCE jobyard.job_ids MAXVALUE 281474976710655;

-- A version 8 UUID: 72 random bits, then the id. So a job is found by its UUID without another index.
CREATE FUNCTION jobyard.uuid_for(id bigint) RETURNS uuid LANGUAGE sql VOLATILE
RETURN (overlay(left(gen_random_uuid()::text, 24) PLACING '8' FROM 15) || lpad(to_hex(id), 12, '0'))::uuid;

CREATE TABLE jobyard.jobs (
    id bigint NOT NULL,
    uuid uuid NOT NULL,
    created_at timestamptz NOT NULL,
    app text COLLATE "C" NOT NULL,
    type text COLLATE "C" NOT NULL,
    task text COLLATE "C",
    queue text COLLATE "C",
    key text COLLATE "C",
    tenant text COLLATE "C",
    unique_key text COLLATE "C",
    system boolean NOT NULL,
    started_by text NOT NULL,
    owner text,
    parent bigint,
    traceparent text,
    description text,
    labels jsonb,
    content jsonb,
    -- json, not jsonb: it keeps NUL and every digit, and is never parsed here.
    args json NOT NULL,
    args_bytes integer NOT NULL,

    -- Copied from the settings when the job is enqueued.
    slots integer NOT NULL,
    attempts integer NOT NULL,
    backoff_seconds float8 NOT NULL,
    max_backoff_seconds float8 NOT NULL,
    timeout_seconds float8,
    on_lost text NOT NULL,
    deadline timestamptz,

    state text COLLATE "C" NOT NULL,
    reason text,
    priority smallint NOT NULL,
    run_at timestamptz,
    -- Its place in the line, and the earliest start. Null while a waiting job is held.
    due_at timestamptz,
    -- An older release could not read its arguments.
    newest_only boolean NOT NULL DEFAULT false,
    attempt integer NOT NULL DEFAULT 0,
    failures integer NOT NULL DEFAULT 0,
    losses integer NOT NULL DEFAULT 0,
    sequence integer NOT NULL,
    -- Set while some server's outcome would still be accepted.
    token bigint,
    server_id text COLLATE "C",
    server text,
    offer bigint,
    started_at timestamptz,
    finished_at timestamptz,
    progress float8,
    progress_message text,
    log_bytes integer NOT NULL DEFAULT 0,
    -- Why its handler has been told to stop.
    stop text,
    cancel jsonb,
    duplicate_of bigint,
    error text,
    result json
) PARTITION BY LIST (state);

-- Unfinished jobs have a small table to themselves. An update that ends a job moves its row.
CREATE TABLE jobyard.live_jobs PARTITION OF jobyard.jobs (
    PRIMARY KEY (id),
    CHECK (state = 'waiting' OR token IS NOT NULL)
) FOR VALUES IN ('waiting', 'running')
WITH (autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_cost_delay = 0);

CREATE TABLE jobyard.finished_jobs PARTITION OF jobyard.jobs (
    PRIMARY KEY (id),
    finished_at NOT NULL
) FOR VALUES IN ('completed', 'failed', 'timed_out', 'canceled', 'skipped');

-- The line: a bucket, then the place in it.
CREATE INDEX live_jobs_line ON jobyard.live_jobs
    (app, type, coalesce(queue, ''), slots, priority, newest_only, coalesce(tenant, ''), due_at, id)
    WHERE state = 'waiting' AND due_at IS NOT NULL;
CREATE INDEX jobs_leased ON jobyard.jobs (app, id) WHERE token IS NOT NULL;
CREATE UNIQUE INDEX live_jobs_unique ON jobyard.live_jobs (app, type, coalesce(tenant, ''), unique_key)
    WHERE unique_key IS NOT NULL;
CREATE INDEX live_jobs_deadline ON jobyard.live_jobs (app, deadline) WHERE deadline IS NOT NULL;
CREATE INDEX finished_jobs_unique ON jobyard.finished_jobs
    (app, type, coalesce(tenant, ''), unique_key, finished_at) WHERE unique_key IS NOT NULL;
CREATE INDEX finished_jobs_age ON jobyard.finished_jobs (app, type, finished_at);

-- Attempts that did not complete their job. The one that runs, or that completed it, is the job's own row.
CREATE TABLE jobyard.attempts (
    job_id bigint NOT NULL,
    sequence integer NOT NULL,
    attempt integer NOT NULL,
    server text NOT NULL,
    started_at timestamptz NOT NULL,
    finished_at timestamptz NOT NULL,
    outcome text NOT NULL,
    error text,
    traceback text,
    PRIMARY KEY (job_id, sequence)
);

CREATE TABLE jobyard.log_lines (
    job_id bigint NOT NULL,
    position integer NOT NULL,
    attempt integer NOT NULL,
    at timestamptz NOT NULL,
    level text NOT NULL,
    logger text NOT NULL,
    message text NOT NULL,
    PRIMARY KEY (job_id, position)
);

-- What each request did, so that its repeat gets the same answer.
CREATE TABLE jobyard.receipts (
    app text COLLATE "C" NOT NULL,
    caller text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    ids bigint[] NOT NULL,
    existing integer[] NOT NULL,
    created_at timestamptz NOT NULL,
    PRIMARY KEY (app, caller, key)
);
CREATE INDEX ON jobyard.receipts (created_at);

-- Jobs enqueued by SQL, until a turn admits them. It shares no unique index or foreign key with the other
-- tables, so a caller's open transaction blocks nobody.
CREATE TABLE jobyard.inbox (
    id bigint NOT NULL,
    uuid uuid NOT NULL,
    transaction xid8 NOT NULL DEFAULT pg_current_xact_id(),
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    app text COLLATE "C" NOT NULL,
    type text COLLATE "C" NOT NULL,
    args json NOT NULL,
    options jsonb NOT NULL,
    caller text COLLATE "C" NOT NULL,
    started_by text NOT NULL,
    parent bigint,
    unique_key text COLLATE "C",
    idempotency_key text COLLATE "C",
    -- The caller was given this existing job. The row only carries its idempotency key.
    existing_id bigint,
    PRIMARY KEY (id, app)
) WITH (autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_cost_delay = 0);
CREATE INDEX ON jobyard.inbox (app, transaction);
CREATE INDEX ON jobyard.inbox (unique_key) WHERE unique_key IS NOT NULL;
CREATE INDEX ON jobyard.inbox (idempotency_key) WHERE idempotency_key IS NOT NULL;

-- What each recent turn changed, from which the other schedulers bring their boards up to date.
CREATE TABLE jobyard.journal (
    app text COLLATE "C" NOT NULL,
    serial bigint NOT NULL,
    at timestamptz NOT NULL,
    entry bytea NOT NULL,
    PRIMARY KEY (app, serial)
);

-- Events that JetStream has yet to acknowledge. Rows are added only under the app's lock, so ids rise in
-- the order of commits.
CREATE TABLE jobyard.outbox (
    app text COLLATE "C" NOT NULL,
    id bigint GENERATED ALWAYS AS IDENTITY,
    uuid uuid NOT NULL DEFAULT gen_random_uuid(),
    at timestamptz NOT NULL,
    events bytea NOT NULL,
    PRIMARY KEY (app, id)
);

-- These rows live for moments: compressing them would cost more than it saves.
ALTER TABLE jobyard.journal ALTER entry SET STORAGE EXTERNAL;
ALTER TABLE jobyard.outbox ALTER events SET STORAGE EXTERNAL;

CREATE TABLE jobyard.servers (
    id text COLLATE "C" PRIMARY KEY,
    app text COLLATE "C" NOT NULL,
    name text NOT NULL,
    release text COLLATE "C" NOT NULL,
    types text[],
    cpus float8 NOT NULL,
    slots integer NOT NULL,
    cpu_load float8 NOT NULL,
    state text NOT NULL CHECK (state IN ('active', 'draining', 'lost', 'stopped')),
    exited boolean NOT NULL,
    seen_at timestamptz NOT NULL
);

-- How many jobs ended in each minute, split by all that limits who may see them.
CREATE TABLE jobyard.totals (
    minute timestamptz NOT NULL,
    app text COLLATE "C" NOT NULL,
    tenant text COLLATE "C" NOT NULL,
    started_by text COLLATE "C" NOT NULL,
    system boolean NOT NULL,
    state text COLLATE "C" NOT NULL,
    jobs bigint NOT NULL,
    PRIMARY KEY (minute, app, tenant, started_by, system, state)
);

-- For each task, and for each type's jobs that have no task.
CREATE TABLE jobyard.averages (
    app text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    queue_seconds float8,
    run_seconds float8,
    PRIMARY KEY (app, name)
);
