"""The `barry` command."""

import _signal
import os
import sys

from barry.warm.client import launch, needs_the_daemon


def main() -> None:
    # Until a command runs, Ctrl-C has nothing to clean up, and Python's own handler would print a traceback.
    if _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler:
        _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    if (status := launch()) is not None:
        os._exit(status)
    # Under `PYTHONPATH=.`, a project's own `trio` or `yaml` would be run in place of the one that Barry needs.
    if given := os.environ.get("PYTHONPATH"):
        sys.path.sort(key={*map(os.path.abspath, given.split(os.pathsep))}.__contains__)
    from barry.lifecycle.spawn import spawn_in_background

    is_daemon_starting = needs_the_daemon(sys.argv[1:]) and spawn_in_background()
    from barry.cli.main import main

    if is_daemon_starting:  # which takes longer than this command's own imports
        from barry.keeper.warming import warm_up

        warm_up()
    main()


if __name__ == "__main__":
    main()
