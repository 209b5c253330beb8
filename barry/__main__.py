"""The `barry` command."""

import os
import sys


def main() -> None:
    # Under `PYTHONPATH=.`, a project's own `trio` or `yaml` would be run in place of the one that Barry needs.
    if given := os.environ.get("PYTHONPATH"):
        sys.path.sort(key={*map(os.path.abspath, given.split(os.pathsep))}.__contains__)
    from barry.cli.main import main

    main()


if __name__ == "__main__":
    main()
