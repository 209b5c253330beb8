"""The migrations of Barry's own stores. A released migration never changes: add a new one."""

from barry.stores.store import Migrations

AUDIT: Migrations = [
    [
        """CREATE TABLE decisions (
            id INTEGER PRIMARY KEY,
            time REAL NOT NULL,
            session TEXT NOT NULL,
            identity TEXT NOT NULL,
            verdict TEXT NOT NULL,
            record BLOB NOT NULL,
            hash TEXT NOT NULL
        )""",
        "CREATE INDEX decisions_by_session ON decisions (session, id)",
        # The links before the first kept row and at the last, so that rows can't go from either end unnoticed.
        "CREATE TABLE chain (end TEXT PRIMARY KEY, id INTEGER NOT NULL, hash TEXT NOT NULL)",
        "INSERT INTO chain VALUES ('start', 0, ''), ('head', 0, '')",
        # How far each spool segment has been folded. It commits with the rows, so each is stored once.
        "CREATE TABLE segments (name TEXT PRIMARY KEY, folded INTEGER NOT NULL)",
    ],
    ["CREATE INDEX denials ON decisions (id) WHERE verdict = 'deny'"],
    [
        "CREATE INDEX decisions_by_identity ON decisions (identity, id)",
        "CREATE INDEX objections ON decisions (id) WHERE verdict != 'allow'",
    ],
]

SESSIONS: Migrations = [
    [
        """CREATE TABLE sessions (
            id TEXT PRIMARY KEY,
            parent TEXT,
            identity TEXT NOT NULL,
            identity_id INTEGER NOT NULL,
            harness TEXT NOT NULL,
            mode TEXT NOT NULL,
            workspace TEXT NOT NULL,
            title TEXT,
            traits TEXT NOT NULL,
            bounds TEXT NOT NULL,
            commits TEXT NOT NULL,
            status TEXT NOT NULL DEFAULT 'running',
            error TEXT,
            started REAL NOT NULL,
            ended REAL,
            token_hash TEXT UNIQUE,
            selection BLOB NOT NULL,
            launch BLOB NOT NULL,
            policy BLOB NOT NULL,
            model TEXT,
            worktree TEXT,
            conversation TEXT,
            input_tokens INTEGER,
            output_tokens INTEGER,
            limits TEXT NOT NULL,
            always_held TEXT NOT NULL,
            folded INTEGER NOT NULL DEFAULT 0
        )""",
        "CREATE INDEX sessions_by_conversation ON sessions (conversation)",
        """CREATE TABLE entries (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
            time TEXT NOT NULL,
            entry BLOB NOT NULL
        )""",
        "CREATE INDEX entries_by_session ON entries (session, id)",
        "CREATE VIRTUAL TABLE words USING fts5(text, tokenize = 'porter unicode61')",
        "CREATE TRIGGER forget_words AFTER DELETE ON entries BEGIN DELETE FROM words WHERE rowid = old.id; END",
        "CREATE INDEX sessions_by_status ON sessions (status)",
        "CREATE INDEX sessions_by_parent ON sessions (parent)",
    ],
    ["ALTER TABLE sessions ADD COLUMN run TEXT"],
    ["CREATE INDEX sessions_by_workspace ON sessions (workspace)"],
    [
        # These were stored with no retention, so they stay until the user has chosen one.
        "ALTER TABLE sessions ADD COLUMN predates_retention INTEGER NOT NULL DEFAULT 0",
        "UPDATE sessions SET predates_retention = 1",
    ],
]

RUNS: Migrations = [
    [
        """CREATE TABLE runs (
            id TEXT PRIMARY KEY,
            action TEXT NOT NULL,
            bag TEXT NOT NULL,
            identity TEXT NOT NULL,
            status TEXT NOT NULL,
            attempts INTEGER NOT NULL DEFAULT 0,
            error TEXT,
            schedule TEXT,
            slot REAL,
            session TEXT,
            parent TEXT,
            depth INTEGER NOT NULL DEFAULT 0,
            workspace TEXT,
            worktree TEXT,
            checkout TEXT,
            worker TEXT,
            event TEXT,
            notifies INTEGER NOT NULL,
            created REAL NOT NULL,
            started REAL,
            ended REAL,
            output TEXT
        )""",
        "CREATE INDEX runs_by_schedule ON runs (schedule)",
        # Only while a run is unfinished. `folded` is how much of its task's log is in `lines`.
        """CREATE TABLE states (
            run TEXT PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
            cancelling INTEGER NOT NULL DEFAULT 0,
            folded INTEGER NOT NULL DEFAULT 0,
            logged INTEGER NOT NULL DEFAULT 0,
            report BLOB,
            progress BLOB,
            plan BLOB
        )""",
        """CREATE TABLE lines (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
            time REAL NOT NULL,
            source TEXT NOT NULL,
            text TEXT NOT NULL
        )""",
        "CREATE INDEX lines_by_run ON lines (run, id)",
        """CREATE TABLE calls (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            run TEXT NOT NULL REFERENCES states ON DELETE CASCADE,
            step INTEGER NOT NULL,
            attempt INTEGER NOT NULL,
            tool TEXT NOT NULL,
            arguments TEXT NOT NULL,
            relay TEXT NOT NULL,
            outcome TEXT NOT NULL,
            result TEXT
        )""",
        "CREATE INDEX calls_by_run ON calls (run)",
        """CREATE TABLE notices (
            run TEXT PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
            due REAL NOT NULL,
            tries INTEGER NOT NULL DEFAULT 0,
            error TEXT
        )""",
    ],
    [
        *(
            f"ALTER TABLE runs ADD COLUMN {column}"
            for column in (
                "worked_in TEXT",
                "branch TEXT",
                "changes TEXT",
                "pull_requests TEXT NOT NULL DEFAULT '[]'",
                "tokens INTEGER",
                "cost_usd REAL",
                "notify TEXT NOT NULL DEFAULT 'failures'",
                "rehearsal INTEGER NOT NULL DEFAULT 0",
            )
        ),
        # The first thing that a step sent off the machine.
        """CREATE TABLE sends (
            run TEXT NOT NULL REFERENCES states ON DELETE CASCADE,
            step INTEGER NOT NULL,
            text TEXT NOT NULL,
            PRIMARY KEY (run, step)
        )""",
        """CREATE TABLE spending (
            account TEXT NOT NULL,
            spender TEXT NOT NULL,
            began REAL NOT NULL,
            tokens INTEGER NOT NULL,
            usd REAL,
            PRIMARY KEY (account, spender)
        )""",
    ],
]

SCHEDULES: Migrations = [
    [
        "CREATE TABLE schedules (id TEXT PRIMARY KEY, standing BLOB NOT NULL)",
        # In the order that they were packed.
        "CREATE TABLE packs (bag TEXT NOT NULL, identity TEXT NOT NULL, UNIQUE (bag, identity))",
        """CREATE TABLE slots (
            id INTEGER PRIMARY KEY,
            schedule TEXT NOT NULL,
            time REAL NOT NULL,
            outcome TEXT NOT NULL,
            run TEXT UNIQUE,
            request BLOB,
            since REAL,
            count INTEGER
        )""",
        "CREATE INDEX slots_by_schedule ON slots (schedule, id)",
        "CREATE TABLE deliveries (id TEXT PRIMARY KEY, time REAL NOT NULL)",
        "CREATE INDEX deliveries_by_time ON deliveries (time)",
        "CREATE INDEX slots_due ON slots (id) WHERE outcome = 'due'",
    ],
    ["ALTER TABLE packs ADD COLUMN identity_id INTEGER"],
    # GitHub signs only a delivery's body, and no time, so a body that has been seen is a repeat for good.
    ["CREATE TABLE payloads (digest BLOB PRIMARY KEY) WITHOUT ROWID"],
]

TOKENS: Migrations = [
    [
        """CREATE TABLE tokens (
            name TEXT PRIMARY KEY,
            hash TEXT NOT NULL UNIQUE,
            scopes TEXT NOT NULL,
            created REAL NOT NULL
        )"""
    ],
    [
        "ALTER TABLE tokens ADD COLUMN is_device INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE tokens ADD COLUMN expires REAL",
    ],
]

CORE = {"audit": AUDIT, "runs": RUNS, "schedules": SCHEDULES, "sessions": SESSIONS}
"""The migrations of each store under `stores/`, by the store's name."""
