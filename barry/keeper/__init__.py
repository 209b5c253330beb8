"""A keeper: the process outside the daemon that runs a session or a task, and outlives a daemon's restart."""
