-- The ids of the jobs that an audit record is about: one in its name, or those of a bulk action.
CREATE OR REPLACE FUNCTION jobyard.audited_jobs(kind text, name text, after jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE
RETURN CASE WHEN kind = 'job' THEN coalesce(after -> 'jobs', ('[' || substring(name FROM '^[0-9]+$') || ']')::jsonb) END;
DROP INDEX CONCURRENTLY IF EXISTS jobyard.audit_jobs;
-- Without a list of pending entries, which every look-up would have to read through.
CREATE INDEX CONCURRENTLY audit_jobs ON jobyard.audit USING gin (jobyard.audited_jobs(kind, name, after) jsonb_path_ops)
    WITH (fastupdate = off) WHERE kind = 'job';

-- The services stop here.

-- The jobs that each recent dry run of a bulk action counted.
CREATE TABLE jobyard.dry_runs (
    caller text COLLATE "C" NOT NULL,
    as_of timestamptz NOT NULL,
    ids bigint[] NOT NULL,
    PRIMARY KEY (as_of, caller)
);

REVOKE ALL ON FUNCTION jobyard.audited_jobs FROM PUBLIC;
