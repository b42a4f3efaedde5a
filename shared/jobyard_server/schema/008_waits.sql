-- What the handlers on each server await. Executors say so again every second, so a crash may empty it.
CREATE UNLOGGED TABLE jobyard.waits (
    server_id text COLLATE "C" PRIMARY KEY REFERENCES jobyard.servers ON DELETE CASCADE,
    reported_at timestamptz NOT NULL,
    -- The types of which it takes no more jobs, because too many of its handlers are waiting.
    enough_of text[] NOT NULL,
    -- Each has one element for each wait.
    job_ids bigint[] NOT NULL,
    tokens bigint[] NOT NULL,
    awaited bigint[] NOT NULL,
    seconds float8[] NOT NULL
);

CREATE VIEW jobyard.current_waits AS SELECT * FROM jobyard.waits WHERE reported_at > now() - interval '10 seconds';
