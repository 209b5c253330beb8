"""The variables that move a folder which a rule may name, such as `${tmp}` or `${caches}`."""

import os

from barry.system import caches

_NAMES = "TMPDIR CLAUDE_CONFIG_DIR CODEX_HOME PI_CODING_AGENT_DIR GNUPGHOME XDG_CONFIG_HOME XDG_DATA_HOME".split()


def place_variables() -> dict[str, str]:
    """Those that this process has."""
    return {name: os.environ[name] for name in (*_NAMES, *caches.VARIABLES) if os.environ.get(name)}
