"""The variables that move a folder which a rule may name, such as `${tmp}` or `${caches}`."""

import os

from barry.system import caches, credential_variables

_NAMES = "TMPDIR CLAUDE_CONFIG_DIR CODEX_HOME PI_CODING_AGENT_DIR GNUPGHOME XDG_CONFIG_HOME XDG_DATA_HOME".split()


def place_variables() -> dict[str, str]:
    """Those that this process has."""
    names = (*_NAMES, *caches.VARIABLES, *(it.name for it in credential_variables.VARIABLES))
    return {name: os.environ[name] for name in names if os.environ.get(name)}
