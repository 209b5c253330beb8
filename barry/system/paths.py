"""Compares normalised absolute paths as text, which is several times quicker than `pathlib`."""


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def ancestors(path: str) -> list[str]:
    """The nearest first."""
    found = []
    while (path := path.rstrip("/")).count("/"):
        path = path.rpartition("/")[0]
        found.append(path or "/")
    return found
