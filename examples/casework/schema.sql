-- Ids are AUTOINCREMENT where jobs or files refer to them, so that a deleted row's id never comes back.
-- Deleting a tenant's row deletes all that it has.

CREATE TABLE revisions (latest INTEGER NOT NULL);
INSERT INTO revisions VALUES (0);
CREATE TABLE bookmarks (reader TEXT PRIMARY KEY, revision INTEGER NOT NULL);

-- Tenants

CREATE TABLE packages (package TEXT PRIMARY KEY, version INTEGER NOT NULL, released_at REAL NOT NULL);
CREATE TABLE tenants (
    -- The name is also that of the tenant's folders.
    tenant TEXT PRIMARY KEY CHECK (tenant <> '' AND tenant NOT GLOB '*[^a-z0-9-]*'),
    state TEXT NOT NULL DEFAULT 'active', -- or expired
    expires_at REAL,
    package TEXT REFERENCES packages,
    version INTEGER NOT NULL DEFAULT 1,
    offered_version INTEGER NOT NULL DEFAULT 1,
    used_units INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE scripts (
    tenant TEXT NOT NULL REFERENCES tenants ON DELETE CASCADE,
    script TEXT NOT NULL,
    run_at REAL,
    PRIMARY KEY (tenant, script)
);

-- Cases

CREATE TABLE cases (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant TEXT NOT NULL REFERENCES tenants ON DELETE CASCADE,
    title TEXT NOT NULL DEFAULT '',
    body TEXT NOT NULL DEFAULT '',
    state TEXT NOT NULL DEFAULT 'open', -- or answered, closed
    priority TEXT NOT NULL DEFAULT 'normal',
    violated INTEGER NOT NULL DEFAULT FALSE,
    mail_key TEXT,
    escalate_at REAL,
    remind_at REAL,
    answer_by REAL,
    revision INTEGER,
    UNIQUE (tenant, mail_key)
);
CREATE INDEX cases_to_escalate ON cases (escalate_at) WHERE state <> 'closed';
CREATE INDEX cases_to_remind_of ON cases (remind_at) WHERE state <> 'closed';
CREATE INDEX cases_to_answer ON cases (answer_by) WHERE state = 'open';

CREATE TABLE documents (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant TEXT NOT NULL REFERENCES tenants ON DELETE CASCADE,
    case_id INTEGER REFERENCES cases,
    name TEXT NOT NULL,
    revision INTEGER
);
CREATE TABLE forms (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant TEXT NOT NULL REFERENCES tenants ON DELETE CASCADE,
    case_id INTEGER REFERENCES cases,
    fields TEXT NOT NULL DEFAULT '{}', -- a JSON object
    revision INTEGER
);

-- Workflows

CREATE TABLE steps (step INTEGER PRIMARY KEY, role TEXT NOT NULL, seconds_allowed REAL NOT NULL);
INSERT INTO steps VALUES (1, 'intake', 6), (2, 'specialist', 10), (3, 'approver', 6);

CREATE TABLE instances (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant TEXT NOT NULL REFERENCES tenants ON DELETE CASCADE,
    case_id INTEGER REFERENCES cases,
    workflow TEXT NOT NULL DEFAULT 'review',
    state TEXT NOT NULL DEFAULT 'planned', -- or running, finished
    step INTEGER NOT NULL DEFAULT 0,
    start_at REAL,
    evaluate_at REAL,
    finished_at REAL,
    revision INTEGER
);
CREATE INDEX instances_to_start ON instances (start_at);
CREATE INDEX instances_to_evaluate ON instances (evaluate_at);

CREATE TABLE work_items (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant TEXT NOT NULL REFERENCES tenants ON DELETE CASCADE,
    instance_id INTEGER REFERENCES instances ON DELETE CASCADE,
    step INTEGER,
    role TEXT NOT NULL DEFAULT 'intake',
    state TEXT NOT NULL DEFAULT 'open', -- or done, error, terminating, terminated
    escalate_at REAL,
    remind_at REAL,
    failed_at REAL,
    finished_at REAL,
    UNIQUE (instance_id, step)
);
CREATE INDEX work_items_to_escalate ON work_items (escalate_at) WHERE state = 'open';
CREATE INDEX work_items_to_remind_of ON work_items (remind_at) WHERE state = 'open';

CREATE TRIGGER evaluate_after_work_item AFTER UPDATE OF finished_at ON work_items BEGIN
    UPDATE instances SET evaluate_at = new.finished_at WHERE id = new.instance_id;
END;

-- Reports outlive the instances that they describe.
CREATE TABLE instance_reports (
    instance_id INTEGER PRIMARY KEY,
    tenant TEXT NOT NULL REFERENCES tenants ON DELETE CASCADE,
    workflow TEXT NOT NULL,
    state TEXT NOT NULL,
    step INTEGER NOT NULL
);

-- Mail

CREATE TABLE mailboxes (
    tenant TEXT PRIMARY KEY REFERENCES tenants ON DELETE CASCADE,
    connected INTEGER NOT NULL DEFAULT TRUE,
    check_at REAL NOT NULL DEFAULT 0
);
CREATE TABLE notifications (
    key TEXT PRIMARY KEY,
    tenant TEXT NOT NULL REFERENCES tenants ON DELETE CASCADE,
    role TEXT NOT NULL DEFAULT 'owner',
    subject TEXT NOT NULL DEFAULT '',
    sent_at REAL
);

-- Search. An entry's rowid is the id of its source.

CREATE VIRTUAL TABLE cases_search USING fts5 (tenant UNINDEXED, text);
CREATE VIRTUAL TABLE documents_search USING fts5 (tenant UNINDEXED, text);
CREATE VIRTUAL TABLE instances_search USING fts5 (tenant UNINDEXED, text);
CREATE TABLE search_indexes (source TEXT PRIMARY KEY, used_at REAL);
INSERT INTO search_indexes (source) VALUES ('cases'), ('documents'), ('instances');

CREATE TRIGGER unindex_case AFTER DELETE ON cases BEGIN
    DELETE FROM cases_search WHERE rowid = old.id;
END;
CREATE TRIGGER unindex_document AFTER DELETE ON documents BEGIN
    DELETE FROM documents_search WHERE rowid = old.id;
END;
CREATE TRIGGER unindex_instance AFTER DELETE ON instances BEGIN
    DELETE FROM instances_search WHERE rowid = old.id;
END;

-- The assistant

CREATE TABLE users (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant TEXT NOT NULL REFERENCES tenants ON DELETE CASCADE,
    role TEXT NOT NULL,
    scan_at REAL,
    briefing TEXT
);
CREATE TABLE conversations (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant TEXT NOT NULL REFERENCES tenants ON DELETE CASCADE,
    busy_until REAL NOT NULL DEFAULT 0,
    expires_at REAL
);
CREATE TABLE messages (
    conversation_id INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    text TEXT NOT NULL
);
CREATE TABLE pending_results (
    conversation_id INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    text TEXT NOT NULL
);
CREATE TABLE assistant_details (
    tenant TEXT NOT NULL REFERENCES tenants ON DELETE CASCADE,
    text TEXT NOT NULL DEFAULT '',
    expires_at REAL
);
CREATE TABLE usage_events (
    tenant TEXT NOT NULL REFERENCES tenants ON DELETE CASCADE,
    units INTEGER NOT NULL DEFAULT 1,
    used_at REAL NOT NULL,
    counted INTEGER NOT NULL DEFAULT FALSE
);
