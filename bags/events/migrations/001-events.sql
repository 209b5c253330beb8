CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    time TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ')),
    session TEXT,
    kind TEXT NOT NULL,
    text TEXT NOT NULL
);
