"""The variables by which a session acts as its identity, so that no file of the user's has to change."""

import re
import shlex
from collections.abc import Mapping

from barry.protocol.policy import Policy
from barry.sandbox.variables import with_git_settings


def identity_variables(policy: Policy, environment: Mapping[str, str]) -> dict[str, str]:
    """Git's variables outrank its files, a repository's too."""
    git, variables, settings = policy.git, dict(policy.variables), list[tuple[str, str]]()

    def expanded(path: str) -> str:
        return re.sub(r"\A~(?=/)", lambda _: policy.user_home, path)

    for key, value in (("name", git.name), ("email", git.email)):
        if value:
            variables |= {f"GIT_{role}_{key.upper()}": value for role in ("AUTHOR", "COMMITTER")}
            settings.append((f"user.{key}", value))
    if key := expanded(git.signing_key or ""):
        is_ssh = "/" in key or key.startswith(("ssh-", "ecdsa-", "sk-", "key::"))
        settings += [
            ("user.signingKey", key),
            ("gpg.format", "ssh" if is_ssh else "openpgp"),
            ("commit.gpgSign", "true"),
        ]
    if git.ssh_key:
        ssh = environment.get("GIT_SSH_COMMAND") or "ssh"
        variables["GIT_SSH_COMMAND"] = f"{ssh} -o IdentitiesOnly=yes -i {shlex.quote(expanded(git.ssh_key))}"
    return variables | with_git_settings({**environment, **variables}, settings)
