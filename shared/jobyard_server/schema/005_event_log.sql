-- Every event of the past `event_retention`. Each has a position, which rises by one from event to event in the order
-- of commits. A row holds up to 1,000 events of one app, compressed.
CREATE TABLE jobyard.event_log (
    first_position bigint PRIMARY KEY,
    last_position bigint NOT NULL CHECK (last_position >= first_position),
    logged_at timestamptz NOT NULL,
    app text COLLATE "C" NOT NULL,
    events bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05, toast.autovacuum_vacuum_scale_factor = 0.05);
ALTER TABLE jobyard.event_log ALTER events SET STORAGE EXTERNAL;

-- One row of positions.
CREATE TABLE jobyard.event_log_state (
    is_only_row boolean PRIMARY KEY DEFAULT true CHECK (is_only_row),
    -- JetStream has stored the events up to here.
    published bigint NOT NULL DEFAULT 0,
    -- The events up to here are gone.
    expired bigint NOT NULL DEFAULT 0,
    -- Version 0.1.0 kept events only in the stream. They are copied into the log, with their sequence numbers as
    -- positions. `old_stream_end` is the last of those numbers, and is null until a scheduler has asked NATS for it.
    old_stream_end bigint,
    old_stream_copied bigint NOT NULL DEFAULT 0
);
INSERT INTO jobyard.event_log_state (old_stream_end) SELECT CASE WHEN NOT EXISTS (SELECT FROM jobyard.apps) THEN 0 END;

CREATE VIEW jobyard.event_log_end AS
SELECT published, expired, old_stream_end, old_stream_copied,
       greatest(latest.last_position, expired, old_stream_end) AS last_position,
       -- It never goes back, even if the clock does.
       greatest(latest.logged_at, clock_timestamp()) AS now
FROM jobyard.event_log_state
LEFT JOIN (SELECT last_position, logged_at FROM jobyard.event_log ORDER BY first_position DESC LIMIT 1) latest ON true;

-- How far each subscriber's name has read. `progress` is null for a name that has been forgotten, which must not take
-- up its old place in the stream again.
CREATE TABLE jobyard.subscribers (
    name text COLLATE "C" PRIMARY KEY,
    progress jsonb
) WITH (fillfactor = 20);
