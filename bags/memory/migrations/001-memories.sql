CREATE TABLE memories (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    text TEXT NOT NULL,
    tags TEXT NOT NULL,
    workspace TEXT NOT NULL,
    saved TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ'))
);

CREATE VIRTUAL TABLE words USING fts5(text, tags, content=memories, content_rowid=id, tokenize=porter);

CREATE TRIGGER index_memory AFTER INSERT ON memories BEGIN
    INSERT INTO words (rowid, text, tags) VALUES (new.id, new.text, new.tags);
END;

CREATE TRIGGER unindex_memory AFTER DELETE ON memories BEGIN
    INSERT INTO words (words, rowid, text, tags) VALUES ('delete', old.id, old.text, old.tags);
END;
