"""Points programs at the copies of their credential files, where no mount can put a copy in the file's place."""

import os
from pathlib import Path

from barry.protocol.policy import Policy
from barry.sandbox.layout import Layout
from barry.system.credential_variables import VARIABLES, CredentialVariable, usual_path_of

# Their programs write all through these folders, which a folder of links can't stand in for.
_WORKED_IN = ("CARGO_HOME", "GRADLE_USER_HOME", "HF_HOME")


def variable_for(path: str, policy: Policy) -> CredentialVariable | None:
    """None too for a file that is one of several in its variable."""
    home = os.path.realpath(policy.user_home)
    name = os.path.relpath(usual_path_of(path, policy.places, home), home)
    name = ".config/gh/hosts.yml" if name.endswith("/gh/hosts.yml") else name  # XDG_CONFIG_HOME moves it too
    for variable in (it for it in VARIABLES if it.usual_path == name and it.name not in _WORKED_IN):
        in_use = set(map(os.path.realpath, policy.places.get(variable.name, ())))
        return variable if in_use <= {path} else None
    return None


def variables_for(layout: Layout, policy: Policy, folder: Path) -> dict[str, str]:
    """`folder` is the session's own. A variable that names a folder gets one of links there."""
    variables = {}
    for mount in layout.mounts:
        if mount.substitute and (variable := variable_for(mount.path, policy)):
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
