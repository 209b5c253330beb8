"""Points programs at the copies of their credential files, where no mount can put a copy in the file's place."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from barry.sandbox.layout import Layout


class _Variable(NamedTuple):
    name: str
    names_the_folder: bool = False


# By the end of a path in the user's home.
_VARIABLES = {
    r"\.npmrc": _Variable("NPM_CONFIG_USERCONFIG"),
    r"\.netrc": _Variable("NETRC"),
    r"\.pgpass": _Variable("PGPASSFILE"),
    r"\.aws/credentials": _Variable("AWS_SHARED_CREDENTIALS_FILE"),
    r"\.kube/config": _Variable("KUBECONFIG"),
    r"\.cache/huggingface/token": _Variable("HF_TOKEN_PATH"),
    r".*/gh/hosts\.yml": _Variable("GH_CONFIG_DIR", names_the_folder=True),
    r"\.docker/config\.json": _Variable("DOCKER_CONFIG", names_the_folder=True),
}


def variable_for(path: str, user_home: str) -> _Variable | None:
    name = os.path.relpath(path, os.path.realpath(user_home))
    return next((variable for regex, variable in _VARIABLES.items() if re.fullmatch(regex, name)), None)


def variables_for(layout: Layout, user_home: str, folder: Path) -> dict[str, str]:
    """`folder` is the session's own. A variable that names a folder gets one of links there."""
    variables = {}
    for mount in layout.mounts:
        if mount.substitute and (variable := variable_for(mount.path, user_home)):
            variables[variable.name] = mount.substitute
            if variable.names_the_folder:
                variables[variable.name] = _folder_of_links(Path(mount.path), mount.substitute, folder / variable.name)
    return variables


def _folder_of_links(original: Path, substitute: str, folder: Path) -> str:
    folder.mkdir(exist_ok=True)
    for entry in original.parent.iterdir():
        (folder / entry.name).unlink(missing_ok=True)  # a start that failed may have left it
        (folder / entry.name).symlink_to(substitute if entry == original else entry)
    return str(folder)
