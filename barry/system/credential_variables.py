"""The variables by which a user moves a tool's credential file, as `KUBECONFIG` does."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple


class CredentialVariable(NamedTuple):
    name: str
    usual_path: str
    """From the home folder. The file's format is known by it."""
    names_the_folder: bool = False


VARIABLES = (
    CredentialVariable("NPM_CONFIG_USERCONFIG", ".npmrc"),
    CredentialVariable("npm_config_userconfig", ".npmrc"),
    CredentialVariable("NETRC", ".netrc"),
    CredentialVariable("PGPASSFILE", ".pgpass"),
    CredentialVariable("PGSERVICEFILE", ".pg_service.conf"),
    CredentialVariable("PIP_CONFIG_FILE", ".pip/pip.conf"),
    CredentialVariable("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials"),
    CredentialVariable("AWS_CONFIG_FILE", ".aws/config"),
    CredentialVariable("KUBECONFIG", ".kube/config"),
    CredentialVariable("HF_TOKEN_PATH", ".cache/huggingface/token"),
    CredentialVariable("GH_CONFIG_DIR", ".config/gh/hosts.yml", names_the_folder=True),
    CredentialVariable("GLAB_CONFIG_DIR", ".config/glab-cli/config.yml", names_the_folder=True),
    CredentialVariable("DOCKER_CONFIG", ".docker/config.json", names_the_folder=True),
    CredentialVariable("CARGO_HOME", ".cargo/credentials.toml", names_the_folder=True),
    CredentialVariable("GRADLE_USER_HOME", ".gradle/gradle.properties", names_the_folder=True),
    CredentialVariable("HF_HOME", ".cache/huggingface/token", names_the_folder=True),
)


def moved_credentials(environments: Sequence[Mapping[str, str]], start: str) -> dict[str, list[str]]:
    """By each variable's name, the files that it names in any of the environments, also with their links resolved."""
    moved: dict[str, list[str]] = {}
    for variable in VARIABLES:
        ending = [os.path.basename(variable.usual_path)] * variable.names_the_folder
        for value in (it for each in environments for it in each.get(variable.name, "").split(os.pathsep)):
            if value and not value.startswith("/dev/"):
                path = os.path.normpath(os.path.join(start, value, *ending))
                moved.setdefault(variable.name, []).extend((path, os.path.realpath(path)))
    return moved


def usual_path_of(path: str, moved: Mapping[str, Sequence[str]], user_home: str) -> str:
    """Where the file would be if no variable had moved it."""
    usual = (f"{user_home}/{it.usual_path}" for it in VARIABLES if path in moved.get(it.name, ()))
    return next(usual, path)
