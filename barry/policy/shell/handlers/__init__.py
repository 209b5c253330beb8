"""Code for the few programs whose arguments the table's notation can't describe.

A handler runs once the options have been applied, and before the operands are. A handler that deals with
the words of a wrapped command adds the mark `rest-handled`.
"""

from collections.abc import Callable

from barry.policy.shell.handlers import files, find, git, launchers, transfers
from barry.policy.shell.invocation import Invocation

HANDLERS: dict[str, Callable[[Invocation], None]] = {
    "after-dashes": launchers.after_dashes,
    "cloud": transfers.cloud,
    "dashed": launchers.dashed,
    "httpie": transfers.httpie,
    "node-packages": launchers.node_packages,
    "sed": files.sed,
    "curl": transfers.curl,
    "env": launchers.env,
    "fd": find.fd,
    "find": find.find,
    "gh-api": transfers.gh_api,
    "git": git.git,
    "grep": files.grep,
    "ln": files.ln,
    "parallel": launchers.parallel,
    "python": launchers.python,
    "shell": launchers.shell,
    "source": launchers.source,
    "ssh": transfers.ssh,
    "tar": files.tar,
    "unzip": files.unzip,
    "wget": transfers.wget,
    "xargs": launchers.xargs,
    "zip": files.zip_,
}
