"""`sessions.api`: the record and transcript of every session, and the way to steer a live one."""
