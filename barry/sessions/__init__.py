"""A session's keeper: the process, outside the daemon, that is its harness's parent and holds its sockets."""
