"""Makes a policy's file and network rules hold in the kernel, for every process of a session.

    rights      what the policy lets a process do with one path
    survey      looks at the disk, for the paths whose rights may differ from their folder's
    layout      rights and survey → mounts                                  (pure)
    bubblewrap  layout → arguments, on Linux                                (pure)
    seatbelt    layout → profile, on macOS                                  (pure)
    variables   the environment inside                                      (pure)
    choice      whether a session gets a sandbox
    opening     starts one, and ends it

A session has one sandbox. Its first process is the steward (`barry/clients/sandbox_init.py`), which runs whatever is
sent in through the sandbox's `door`: the harness from the keeper, and Barry's shell and file tools from the daemon.
"""
