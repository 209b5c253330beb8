"""Starts a session's keeper by forking a process that has Barry loaded, which saves most of a launch's time and memory.

    client        the `barry` process in the user's terminal. It imports almost nothing
    server        the process that forks the keepers. `sessions.api` starts it, and passes it each client
    trial_policy  fills that process's caches

Every program of the session is still the client's descendant, so it has the user's terminal, limits and control group.
Wherever the server can't stand in, the client loads Barry and is the keeper itself. That is a *cold* start.
"""
