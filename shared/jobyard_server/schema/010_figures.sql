-- Figures for types and tenants, and errors grouped by cause. `jobyard_server/figures` fills these tables.

-- Finds the latest failures. A job that completes is not in it.
DROP INDEX CONCURRENTLY IF EXISTS jobyard.finished_jobs_not_completed;
CREATE INDEX CONCURRENTLY finished_jobs_not_completed ON jobyard.finished_jobs (state, finished_at)
    INCLUDE (id, app, type, tenant, system, created_at) WHERE state <> 'completed';

-- The services stop here.

-- A turn adds a row for each attempt or job that fails. The row goes once it has been counted.
CREATE TABLE jobyard.new_failures (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at timestamptz NOT NULL,
    app text COLLATE "C" NOT NULL,
    job_id bigint NOT NULL,
    -- The attempt that failed, if there is one, is the job's last with a sequence up to this.
    sequence integer NOT NULL,
    type text COLLATE "C" NOT NULL,
    tenant text COLLATE "C",
    system boolean NOT NULL,
    release text COLLATE "C",
    -- The reason with which the job ended. Null if it was left to be tried again.
    ending text
) WITH (autovacuum_vacuum_scale_factor = 0.05);

-- The completed jobs of each app that ended up to this time have been counted.
CREATE TABLE jobyard.counted_until (
    app text COLLATE "C" PRIMARY KEY,
    at timestamptz NOT NULL
) WITH (fillfactor = 20);

-- What had ended before this migration is counted afterwards, newest job first. The ids below `below_id` are left.
CREATE TABLE jobyard.uncounted_past (
    is_only_row boolean PRIMARY KEY DEFAULT true CHECK (is_only_row),
    until timestamptz NOT NULL,
    below_id bigint NOT NULL
);
INSERT INTO jobyard.uncounted_past (until, below_id)
SELECT clock_timestamp(), CASE WHEN is_called THEN last_value + 1 ELSE 0 END FROM jobyard.job_ids;

-- Counts for the period that begins at `start`. With many tenants, a row for each count would come close to a row for
-- each job. So a row packs many counts, one at each position of its arrays. Several rows may count the same thing.
CREATE TABLE jobyard.figures (
    start timestamptz NOT NULL,
    -- When it is to be merged with the other rows of its period, or into a longer period.
    merge_at timestamptz NOT NULL,
    shard smallint NOT NULL,
    system boolean NOT NULL,
    app text COLLATE "C" NOT NULL,
    -- Empty for a count of all jobs, whatever their tenant.
    tenants text[] COLLATE "C" NOT NULL,
    -- A type, or for the measure 'e' the id of an error group.
    names text[] COLLATE "C" NOT NULL,
    -- 'w' and 'r': completed jobs, by wait and by run time. 'f': failed jobs. 't': failed attempts after which the job
    -- was to be tried again. 'e': both kinds of failure, by error group.
    measures "char"[] NOT NULL,
    -- For 'w' and 'r', see `jobyard.bin_of`.
    bins smallint[] NOT NULL,
    counts integer[] NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05, toast.autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX ON jobyard.figures (shard, start);
CREATE INDEX ON jobyard.figures (merge_at, shard);

-- Which rows hold a count. A page reads only the shards of the tenants or types that it shows.
CREATE FUNCTION jobyard.shard_of(tenant text, name text, measure "char") RETURNS smallint LANGUAGE sql IMMUTABLE
RETURN CASE WHEN tenant <> '' THEN hashtext(tenant) & 255 WHEN measure <> 'e' THEN 256 + (hashtext(name) & 255) ELSE 512 END;

-- Bin n holds the times that are nearest to 1.1^n milliseconds, so a time is known to within 5%.
CREATE FUNCTION jobyard.bin_of(span interval) RETURNS smallint LANGUAGE sql IMMUTABLE
RETURN ln(greatest(date_part('epoch', span) * 1000, 1)) / ln(1.1::float8);

-- Periods last five minutes for the past hour, an hour for the past day, and six hours before that.
CREATE FUNCTION jobyard.period_of(at timestamptz) RETURNS timestamptz LANGUAGE sql STABLE
RETURN CASE
    WHEN date_bin('1 hour', at, 'epoch') + interval '2 hours' > now() THEN date_bin('5 minutes', at, 'epoch')
    WHEN date_bin('6 hours', at, 'epoch') + interval '30 hours' > now() THEN date_bin('1 hour', at, 'epoch')
    ELSE date_bin('6 hours', at, 'epoch')
END;

-- When the period that begins at `start` becomes part of a longer one, or is forgotten.
CREATE FUNCTION jobyard.outgrown_at(start timestamptz) RETURNS timestamptz LANGUAGE sql STABLE
RETURN CASE
    WHEN date_bin('1 hour', start, 'epoch') + interval '2 hours' > now() THEN date_bin('1 hour', start, 'epoch') + interval '2 hours'
    WHEN date_bin('6 hours', start, 'epoch') + interval '30 hours' > now() THEN date_bin('6 hours', start, 'epoch') + interval '30 hours'
    ELSE start + interval '744 hours'
END;

-- The tenants that have figures. `seen_at` is up to a day behind, so that a busy tenant's row is seldom written.
CREATE TABLE jobyard.tenants_seen (
    tenant text COLLATE "C" NOT NULL,
    app text COLLATE "C" NOT NULL,
    system boolean NOT NULL,
    seen_at timestamptz NOT NULL,
    PRIMARY KEY (tenant, app, system)
);

-- Failures of one type, with one exception, at one place in the code. A group has a row for each tenant that met it,
-- and one with an empty tenant for all of its failures.
CREATE TABLE jobyard.error_groups (
    id text COLLATE "C" NOT NULL,
    tenant text COLLATE "C" NOT NULL,
    app text COLLATE "C" NOT NULL,
    type text COLLATE "C" NOT NULL,
    system boolean NOT NULL,
    exception text NOT NULL,
    place text,
    failures bigint NOT NULL,
    first_at timestamptz NOT NULL,
    first_release text COLLATE "C",
    last_at timestamptz NOT NULL,
    last_release text COLLATE "C",
    -- The latest failure. Its text is read from its attempt, and so goes when retention deletes the job.
    last_job_id bigint NOT NULL,
    last_sequence integer NOT NULL,
    PRIMARY KEY (id, tenant)
) WITH (fillfactor = 70);
CREATE INDEX ON jobyard.error_groups (tenant);

-- The group of each job's latest failure.
CREATE TABLE jobyard.job_errors (
    job_id bigint PRIMARY KEY,
    group_id text COLLATE "C" NOT NULL,
    failed_at timestamptz NOT NULL
);
CREATE INDEX ON jobyard.job_errors (group_id, job_id);

-- Each time that a release began to run. It ends when it has no server left and another release has one.
CREATE TABLE jobyard.rollouts (
    app text COLLATE "C" NOT NULL,
    release text COLLATE "C" NOT NULL,
    began_at timestamptz NOT NULL,
    has_ended boolean NOT NULL DEFAULT false,
    PRIMARY KEY (app, began_at, release)
);
CREATE UNIQUE INDEX ON jobyard.rollouts (app, release) WHERE NOT has_ended;
-- Nobody knows when these began.
INSERT INTO jobyard.rollouts (app, release, began_at) SELECT app, release, '-infinity' FROM jobyard.releases WHERE in_force;

REVOKE ALL ON FUNCTION jobyard.shard_of, jobyard.bin_of, jobyard.period_of, jobyard.outgrown_at FROM PUBLIC;
