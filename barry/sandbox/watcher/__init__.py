"""The watcher: a process outside the session that holds some of the session's system calls until it has answered them.

    start            decides whether a session is watched, and starts the watcher   (in the keeper)
    forks            the process that forks watchers, for keepers that are forks themselves
    plan             what the keeper tells the watcher
    kernel           the seccomp filter, its listener, and what can be read of a process that is held
    programs         puts each program that a shell rule may name to the gate, as it starts
    gate_connection  the exchange with the gate
    housekeeping     tells what a harness starts for itself from what an agent starts
    renames          reads the paths of a call that is held
    answers          saves what the harness itself writes to its protected settings
    late_masks       covers a secret file that appears, or is saved from outside, during the session
    after_session    judges the programs that outlive their session
    __main__         the process, which serves `programs`, `answers`, `git/watcher.py` and `git/settings.py`

One process serves them all, because a process tree can have only one seccomp listener. If the process dies, no
program in the session can start. It starts with most sessions, so it loads only the standard library.
"""
