"""Makes a policy's file and network rules hold in the kernel, for every process of a session.

    choice      decides whether a session gets a sandbox
    rights      what the policy lets a process do with one path
    search      finds the paths that the policy's patterns may match
    listings    lists a tree's folders for the search, and keeps a large tree's listings
    scan        looks at the machine, for the paths whose rights differ from their folder's
    new_files   finds the protected files that have appeared since, which no mount covers
    layout      scan → mounts                                               (pure)
    bubblewrap  layout → arguments, on Linux, with `system_calls`           (pure)
    seatbelt    layout → profile, on macOS                                  (pure)
    landlock    keeps a session from outside Unix sockets, and holds some file rules where there is no sandbox
    moved_files leads programs to the copies of credential files, where nothing can be mounted
    remedies    the commands that enable bubblewrap
    variables   the environment inside                                      (pure)
    start       starts a sandbox, by one of the `wrappers`, and ends it
    init        starts the sandbox init
    control     runs a command in a sandbox, or connects to a server there
    ports       the loopback ports that lead in and out
    watcher     judges each program as it starts, with or without a sandbox
    git         keeps the mounts from changing what git does

A session has one sandbox. Its first process is the sandbox init (`barry/clients/sandbox_init.py`), which runs whatever
is sent to the control socket: the harness from the keeper, and Barry's shell and file tools from the daemon.
"""
