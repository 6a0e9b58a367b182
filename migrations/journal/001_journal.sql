-- journal.db: what was done on the person's behalf. No server holds it, so it outlives a rebuilt mail.db.

CREATE TABLE sends (
    -- One approval, one attempt: a second insert fails.
    attempt TEXT PRIMARY KEY,
    address TEXT NOT NULL,
    message_id TEXT NOT NULL,
    -- A hash of the recipients and the content, to warn of a repeat.
    digest TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('submitting', 'sent', 'failed', 'unknown')),
    began INTEGER NOT NULL
) STRICT;
CREATE INDEX sends_by_digest ON sends (digest, began);

CREATE TABLE changes (
    id TEXT PRIMARY KEY,
    address TEXT NOT NULL,
    made INTEGER NOT NULL,
    -- JSON: the steps that reverse it.
    reversal TEXT NOT NULL
) STRICT;
