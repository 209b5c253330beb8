"""Saves a workspace as a session goes, and puts back what the session changed.

    values      what a checkpoint records: each change to a file, the index, a branch or the stash
    git         runs git with no hook, filter or network
    store       one workspace's journal of checkpoints, and its lock
    objects     the saved contents, in a git folder of Barry's own
    scan        finds the files that have changed, and saves them
    repository  reads HEAD, the branches, the stash and the index
    history     copies commits out of the repository, and back into it
    ignored     follows the paths that commands destroy inside ignored folders
    recorder    takes a checkpoint, and lists the work that it doesn't hold
    losses      says what a call would destroy for good
    timeline    works out from the journal what one session changed            (pure)
    plan        decides what an undo puts back, and what it leaves             (pure)
    denied      checks that the user's repository has what a plan needs of denied files
    undo        carries out a plan
    review      finds a session's checkpoints, and writes its changes as a patch
    retention   removes old checkpoints

The journal holds changes, and not whole trees: the store keeps the workspace as it was last seen, and each checkpoint
adds what differs from that. Contents are read from the files themselves, and never taken from the repository's index,
whose version of a file has been through line-ending conversion and filters.
"""
