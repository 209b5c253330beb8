"""Makes a policy's file and network rules hold in the kernel, for every process of a session.

    choice      decides whether a session gets a sandbox
    rights      what the policy lets a process do with one path
    search      finds the paths that the policy's patterns may match
    scan        looks at the machine, for the paths whose rights differ from their folder's
    new_files   finds the protected files that have appeared since, which no mount covers
    layout      scan → mounts                                               (pure)
    bubblewrap  layout → arguments, on Linux                                (pure)
    seatbelt    layout → profile, on macOS                                  (pure)
    landlock    keeps a session from the Unix sockets of programs outside
    variables   the environment inside                                      (pure)
    start       starts a sandbox, and ends it
    init        starts the sandbox init
    control     runs a command in a sandbox, or connects to a server there
    ports       the loopback ports that lead in and out
    watcher     judges each program as it starts, with or without a sandbox
    git         keeps the mounts from changing what git does

A session has one sandbox. Its first process is the sandbox init (`barry/clients/sandbox_init.py`), which runs whatever
is sent to the control socket: the harness from the keeper, and Barry's shell and file tools from the daemon.
"""
