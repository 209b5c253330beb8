"""The `barry` command."""

import os
import sys


def main() -> None:
    # Under `PYTHONPATH=.`, a project's own `protocol` or `actors` would be run in place of Barry's.
    if given := os.environ.get("PYTHONPATH"):
        sys.path.sort(key={*map(os.path.abspath, given.split(os.pathsep))}.__contains__)
    from barry.cli.main import main

    main()


if __name__ == "__main__":
    main()
