"""Keeps the sandbox's mounts from changing what git does.

Git can't replace a file that is a mount point, and it finds that out halfway through a command. `git apply` has by
then deleted the other files, and `git switch` exits with 0 and leaves the old content for `git commit -a` to record.
So the watcher (`sandbox/watcher/`) holds each git command as it starts, and either clears its way or refuses it.

    start     tells the watcher about the session                      (in the keeper)
    watcher   holds each git command, and lets it go on or refuses it
    preview   works out which paths a git command would change
    settings  saves changes to inert settings in a read-only `.git/config`
    mounts    knows which paths git can't change, and takes protection off and puts it back

The watcher starts with most sessions, so all but `start` import only the standard library.
"""
