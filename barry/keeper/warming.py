"""Work that depends only on Barry's code, done once in a process that forks keepers, and not in each keeper."""

import importlib


def warm_up() -> None:
    importlib.import_module("barry.secrets.authority")
