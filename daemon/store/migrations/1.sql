-- Times are microseconds since the epoch. Severities are 0 (INFO) to 4 (CRITICAL).

-- Present state: what can be rewritten.

CREATE TABLE servers (
    id INTEGER PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    scope TEXT NOT NULL,
    first_seen INTEGER NOT NULL,
    -- NULL for a server that is known only from a config file.
    last_seen INTEGER,
    version TEXT,
    protocol_version TEXT,
    -- The catalog under which all of its current definitions have been scanned.
    catalog_version TEXT NOT NULL,
    -- Summaries kept at each write, so that `status` reads one row a server however many alerts there are.
    items INTEGER NOT NULL DEFAULT 0,
    tools INTEGER NOT NULL DEFAULT 0,
    untrusted INTEGER NOT NULL DEFAULT 0,
    flapping INTEGER NOT NULL DEFAULT 0,
    open_alerts INTEGER NOT NULL DEFAULT 0,
    worst INTEGER,
    in_config INTEGER NOT NULL DEFAULT 0,
    endpoint TEXT
) STRICT;
CREATE INDEX servers_by_endpoint ON servers (endpoint) WHERE endpoint IS NOT NULL;

-- The folders whose config files have had their first sight: projects, and the empty path for the user's own.
CREATE TABLE config_roots (
    path TEXT PRIMARY KEY
) STRICT, WITHOUT ROWID;

-- The latest sessions and calls of each server, as evidence for an incident.
CREATE TABLE sessions (
    server INTEGER NOT NULL REFERENCES servers,
    session TEXT NOT NULL,
    started INTEGER NOT NULL,
    last_listed INTEGER,
    details TEXT NOT NULL,
    package_version TEXT,
    PRIMARY KEY (server, session)
) STRICT;

CREATE TABLE calls (
    server INTEGER NOT NULL REFERENCES servers,
    time INTEGER NOT NULL,
    tool TEXT NOT NULL,
    PRIMARY KEY (server, time, tool)
) STRICT, WITHOUT ROWID;

CREATE TABLE ledgers (
    server INTEGER PRIMARY KEY REFERENCES servers,
    ledger TEXT NOT NULL
) STRICT;

CREATE TABLE pins (
    server INTEGER NOT NULL REFERENCES servers,
    item_type TEXT NOT NULL,
    item TEXT NOT NULL,
    pin TEXT NOT NULL,
    PRIMARY KEY (server, item_type, item)
) STRICT, WITHOUT ROWID;

-- Every pinned tool under a key that it shares with the names that could be mistaken for it.
CREATE TABLE tool_names (
    likeness TEXT NOT NULL,
    server INTEGER NOT NULL REFERENCES servers,
    name TEXT NOT NULL,
    PRIMARY KEY (likeness, server, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE open_alerts (
    alert INTEGER PRIMARY KEY REFERENCES alerts,
    server INTEGER NOT NULL,
    item_type TEXT NOT NULL,
    item TEXT NOT NULL,
    severity INTEGER NOT NULL,
    suppressed INTEGER NOT NULL,
    urgent INTEGER NOT NULL
) STRICT;
CREATE INDEX open_alerts_urgent ON open_alerts (server, alert) WHERE urgent;
CREATE INDEX open_alerts_by_item ON open_alerts (server, item_type, item, suppressed, alert, severity);

-- Written with the alert, and deleted once the channel has it.
CREATE TABLE outbox (
    channel TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    alert INTEGER NOT NULL REFERENCES alerts,
    PRIMARY KEY (channel, alert)
) STRICT, WITHOUT ROWID;
CREATE INDEX outbox_in_order ON outbox (channel, attempts, alert);

-- History: triggers made with this migration refuse to update, delete or replace its rows.

CREATE TABLE definitions (
    id INTEGER PRIMARY KEY,
    server INTEGER NOT NULL REFERENCES servers,
    -- What is notation depends on the kind, so equal fingerprints mean equal definitions only within one.
    item_type TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    definition TEXT NOT NULL,
    UNIQUE (server, item_type, fingerprint)
) STRICT;

CREATE TABLE alerts (
    id INTEGER PRIMARY KEY,
    server INTEGER NOT NULL REFERENCES servers,
    item_type TEXT NOT NULL,
    item TEXT NOT NULL,
    generation INTEGER NOT NULL,
    -- Empty for an item that is gone.
    observed TEXT NOT NULL,
    baseline TEXT,
    time INTEGER NOT NULL,
    observed_at INTEGER NOT NULL,
    change_id INTEGER NOT NULL,
    kind TEXT NOT NULL,
    severity INTEGER NOT NULL,
    urgent INTEGER NOT NULL,
    suppressed INTEGER NOT NULL,
    version TEXT,
    catalog_version TEXT NOT NULL,
    findings TEXT NOT NULL
) STRICT;
CREATE INDEX alerts_by_identity ON alerts (server, item_type, item, generation, observed);

CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    server INTEGER NOT NULL REFERENCES servers,
    time INTEGER NOT NULL,
    action TEXT NOT NULL,
    item_type TEXT,
    item TEXT,
    fingerprint TEXT,
    alert INTEGER REFERENCES alerts,
    caller TEXT,
    detail TEXT
) STRICT;
CREATE INDEX events_by_server ON events (server);
CREATE INDEX events_by_alert ON events (alert) WHERE alert IS NOT NULL;

CREATE TABLE announcements (
    id INTEGER PRIMARY KEY,
    server INTEGER NOT NULL REFERENCES servers,
    tool TEXT,
    changes TEXT NOT NULL,
    note TEXT NOT NULL,
    created INTEGER NOT NULL,
    valid_until INTEGER NOT NULL
) STRICT;
CREATE INDEX announcements_by_server ON announcements (server, valid_until);

CREATE TABLE announcement_events (
    id INTEGER PRIMARY KEY,
    announcement INTEGER NOT NULL REFERENCES announcements,
    action TEXT NOT NULL CHECK (action IN ('used', 'revoked', 'expired')),
    item_type TEXT,
    item TEXT
) STRICT;
CREATE INDEX announcement_events_by_announcement ON announcement_events (announcement, action);
