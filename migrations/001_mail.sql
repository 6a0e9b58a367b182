-- mail.db: a copy of what the servers hold. All of it can be fetched again.
-- Flag bits: 1 seen, 2 flagged, 4 answered, 8 deleted, 16 draft. Mail marked deleted is not shown.

CREATE TABLE accounts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    address TEXT NOT NULL UNIQUE,
    -- The choice of age that the folders were listed under.
    sync_days INTEGER,
    synced_at INTEGER
) STRICT;

-- Bytes fetched in each hour, for providers that lock an account over a daily amount.
CREATE TABLE downloads (
    account INTEGER NOT NULL,
    hour INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    PRIMARY KEY (account, hour)
) STRICT, WITHOUT ROWID;

CREATE TABLE folders (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    account INTEGER NOT NULL,
    wire_name TEXT NOT NULL,
    name TEXT NOT NULL,
    role TEXT,
    -- How far the folder has been compared. These move with the rows that they describe.
    uid_validity INTEGER NOT NULL DEFAULT 0,
    highest_uid INTEGER NOT NULL DEFAULT 0,
    modseq INTEGER NOT NULL DEFAULT 0,
    -- What STATUS said before the last comparison.
    status TEXT,
    total INTEGER NOT NULL DEFAULT 0,
    unread INTEGER NOT NULL DEFAULT 0,
    UNIQUE (account, wire_name)
) STRICT;

-- On the server and not fetched yet. A row becomes a location in the transaction that stores its message.
CREATE TABLE pending (
    folder INTEGER NOT NULL,
    uid INTEGER NOT NULL,
    flags INTEGER NOT NULL,
    size INTEGER NOT NULL,
    gmail_id INTEGER,
    -- Counted before each try, so that a message that kills the helper is found too.
    -- -1 for one that is older than the account keeps.
    attempts INTEGER NOT NULL,
    PRIMARY KEY (folder, uid)
) STRICT, WITHOUT ROWID;

CREATE TABLE locations (
    folder INTEGER NOT NULL,
    uid INTEGER NOT NULL,
    message INTEGER NOT NULL,
    flags INTEGER NOT NULL,
    PRIMARY KEY (folder, uid)
) STRICT, WITHOUT ROWID;
CREATE INDEX locations_by_date ON locations (folder, message, flags);
CREATE INDEX locations_by_message ON locations (message, flags);

-- Narrow, because filters and counts scan it.
CREATE TABLE messages (
    -- The date in seconds times 4096, plus a counter: newest first needs no sort, here or in the index.
    seq INTEGER PRIMARY KEY,
    id INTEGER NOT NULL UNIQUE,
    account INTEGER NOT NULL,
    -- From the locations: 1 lies outside trash and junk, 2 lies only there, 4 unread, 8 flagged.
    state INTEGER NOT NULL DEFAULT 0,
    size INTEGER NOT NULL,
    has_attachments INTEGER NOT NULL,
    sender TEXT NOT NULL,
    list TEXT,
    content INTEGER NOT NULL
) STRICT;

CREATE TABLE contents (
    id INTEGER PRIMARY KEY,
    date INTEGER NOT NULL,
    arrived INTEGER NOT NULL,
    sender TEXT NOT NULL,
    -- These two are masked.
    subject TEXT NOT NULL,
    snippet TEXT NOT NULL,
    has_secrets INTEGER NOT NULL,
    -- Its keys in thread_keys, eight little-endian bytes each.
    thread_keys BLOB NOT NULL,
    -- JSON in zstd.
    letter BLOB NOT NULL
) STRICT;

-- The attachments that were fetched, in zstd.
CREATE TABLE files (
    message INTEGER NOT NULL,
    number INTEGER NOT NULL,
    -- Its text is still to be extracted and indexed.
    waiting INTEGER NOT NULL,
    -- JSON in zstd: the text, or why there is none.
    extracted BLOB,
    bytes BLOB NOT NULL,
    UNIQUE (message, number)
) STRICT;
CREATE INDEX files_waiting ON files (message) WHERE waiting;

-- The mails that hold a login code or link, be it one that is too unclear to give out.
CREATE TABLE credentials (
    message INTEGER PRIMARY KEY,
    arrived INTEGER NOT NULL
) STRICT;
CREATE INDEX credentials_by_arrival ON credentials (arrived);

-- A hash of each Message-ID that a message has or refers to. A thread is whatever these connect,
-- so the order in which its messages arrive doesn't matter.
CREATE TABLE thread_keys (
    key INTEGER NOT NULL,
    message INTEGER NOT NULL,
    PRIMARY KEY (key, message)
) STRICT, WITHOUT ROWID;

CREATE TABLE gmail_ids (
    account INTEGER NOT NULL,
    gmail_id INTEGER NOT NULL,
    message INTEGER NOT NULL,
    PRIMARY KEY (account, gmail_id)
) STRICT, WITHOUT ROWID;

-- The rowid is messages.seq. Text is folded before it gets here, so the cheapest tokenizer will do.
-- Secrets stand only in the two open_ columns, which a masked search leaves out.
CREATE VIRTUAL TABLE search USING fts5 (
    body, subject, sender, recipient, cc, filename, list, open_subject, open_body,
    content = '', contentless_delete = 1, tokenize = 'ascii'
);
INSERT INTO search (search, rank) VALUES ('hashsize', 16777216);
INSERT INTO search (search, rank) VALUES ('automerge', 16);
INSERT INTO search (search, rank) VALUES ('crisismerge', 64);

-- Inserting a message's seq here works out its state again.
CREATE VIEW restate (message) AS SELECT NULL;
CREATE TRIGGER restate INSTEAD OF INSERT ON restate BEGIN
    UPDATE OR IGNORE messages SET state = coalesce(
        (SELECT 1 | (max(~flags & 1) << 2) | (max(flags & 2) << 2)
         FROM locations JOIN folders ON folders.id = folder
         WHERE message = new.message AND NOT flags & 8 AND role IS NOT 'trash' AND role IS NOT 'junk'),
        (SELECT 2 | (max(~flags & 1) << 2) | (max(flags & 2) << 2)
         FROM locations WHERE message = new.message AND NOT flags & 8),
        0)
    WHERE seq = new.message;
END;

CREATE TRIGGER location_added AFTER INSERT ON locations BEGIN
    UPDATE OR IGNORE folders SET total = total + (new.flags & 8 = 0), unread = unread + (new.flags & 9 = 0)
    WHERE id = new.folder;
    INSERT INTO restate VALUES (new.message);
END;

CREATE TRIGGER location_removed AFTER DELETE ON locations BEGIN
    UPDATE OR IGNORE folders SET total = total - (old.flags & 8 = 0), unread = unread - (old.flags & 9 = 0)
    WHERE id = old.folder;
    INSERT INTO restate VALUES (old.message);
END;

CREATE TRIGGER location_flagged AFTER UPDATE OF flags ON locations BEGIN
    UPDATE OR IGNORE folders SET
        total = total + (new.flags & 8 = 0) - (old.flags & 8 = 0),
        unread = unread + (new.flags & 9 = 0) - (old.flags & 9 = 0)
    WHERE id = new.folder;
    INSERT INTO restate VALUES (new.message);
END;

CREATE TRIGGER folder_role_changed AFTER UPDATE OF role ON folders WHEN old.role IS NOT new.role BEGIN
    INSERT INTO restate SELECT message FROM locations WHERE folder = new.id;
END;

CREATE TRIGGER folder_removed AFTER DELETE ON folders BEGIN
    DELETE FROM pending WHERE folder = old.id;
    DELETE FROM locations WHERE folder = old.id;
END;
