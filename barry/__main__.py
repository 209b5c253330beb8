"""The `barry` command."""

import os
import signal
import sys


def main() -> None:
    # Until a command runs, Ctrl-C has nothing to clean up, and Python's own handler would print a traceback.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Under `PYTHONPATH=.`, a project's own `trio` or `yaml` would be run in place of the one that Barry needs.
    if given := os.environ.get("PYTHONPATH"):
        sys.path.sort(key={*map(os.path.abspath, given.split(os.pathsep))}.__contains__)
    from barry.cli.main import main

    main()


if __name__ == "__main__":
    main()
