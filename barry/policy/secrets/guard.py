"""`secrets.standIn` in the guards: which files it covers, and which commands would print a real credential."""

import hashlib
import os
import re
import sys
from collections.abc import Iterator

from barry.policy.disk import Disk
from barry.policy.findings import finding, quote
from barry.policy.guards import Effects, Guard
from barry.policy.patterns import Places
from barry.policy.secrets.formats import format_of, may_hold_a_secret
from barry.policy.shell import CommandRules
from barry.protocol.policy import Bound, Finding, Policy, Rule
from barry.system.credential_variables import usual_path_of

_VARIABLE_PATTERN = re.compile(r"[\w*]+")


def _rules(text: str) -> CommandRules:
    return CommandRules([Rule(command.strip()) for command in re.split(r"[,\n]", text) if command.strip()])


_PRINT_A_FILES_SECRET = _rules("""
    gh auth token, gh auth git-credential, gh auth status --show-token, gh auth status -t, glab auth status --show-token
    glab auth status -t, git credential fill, git credential-store, git credential-cache, aws configure get
    aws configure export-credentials, kubectl config view --raw, kubectl config view --flatten, vault print token
    hf auth token, fly auth token, heroku auth:token
""")
"""In a Linux sandbox, these print a stand-in."""
_PRINT_A_SECRET = _rules("""
    security find-generic-password, security find-internet-password, security dump-keychain, secret-tool lookup
    secret-tool search, kwallet-query, keyring get, git credential-osxkeychain, git credential-libsecret
    git credential-manager get, docker-credential-desktop get, docker-credential-osxkeychain get
    docker-credential-secretservice get, docker-credential-pass get, gcloud auth print-access-token
    gcloud auth print-identity-token, gcloud auth application-default print-access-token, az account get-access-token
    aws ecr get-login-password, aws sts get-session-token, op read, op item get, bw get, pass show, gopass show
""")


def variable_patterns(bound: Bound) -> list[Rule]:
    rules = bound.rules.get("secrets.standIn", ())
    return [Rule("*", it.origin) if it.text == "true" else it for it in rules if _VARIABLE_PATTERN.fullmatch(it.text)]


def file_patterns(bound: Bound) -> list[Rule]:
    """Beyond the bound's `files.deny`. Such a file counts as denied only if it holds a secret."""
    return [rule for rule in bound.rules.get("secrets.standIn", ()) if not _VARIABLE_PATTERN.fullmatch(rule.text)]


def is_a_file_with_a_secret(path: str, rule: Rule, places: Places, disk: Disk) -> bool:
    """A rule covers the file that its own path links to, which may have any name."""
    if not disk.exists(path) or disk.is_folder(path):
        return False
    name = usual_path_of(path, places, places["~"][0])
    return may_hold_a_secret(name if format_of(name) else rule.text, disk.text(path))


def marker_for(path: str, changed_at: float) -> str:
    """Names a file in a session's folder, which says that this edition of `path` is safe to read in its sandbox."""
    return "shown-" + hashlib.sha256(os.fsencode(f"{changed_at!r} {path}")).hexdigest()[:32]


def is_shown_with_stand_ins(paths: tuple[str, ...], policy: Policy, disk: Disk) -> bool:
    """`paths` are one file's, the real one last. With no live session to ask, the name decides."""
    if not policy.session_folder:
        usual_paths = (usual_path_of(path, policy.places, policy.user_home) for path in paths)
        return sys.platform == "linux" and any(map(format_of, usual_paths))
    changed_at = disk.changed_at(paths[-1])
    return changed_at is not None and disk.exists(f"{policy.session_folder}/{marker_for(paths[-1], changed_at)}")


class CredentialGuard(Guard):
    """It stops only what is plain from a call's text, since other programs run these commands for their own use."""

    @classmethod
    def applies_to(cls, bound: Bound) -> bool:
        return "secrets.standIn" in bound.rules

    def judge(self, effects: Effects, disk: Disk) -> Iterator[Finding]:
        has_stand_ins = effects.sandboxed and self.bound.sandbox != "off" and sys.platform == "linux"
        for run in (run for script in effects.scripts for run in script.runs if run.parsed and not run.remote):
            for rules in (_PRINT_A_SECRET,) if has_stand_ins else (_PRINT_A_SECRET, _PRINT_A_FILES_SECRET):
                assert run.parsed
                match = rules.matching(run, lambda *_: False) if run.parsed.program in rules.programs else None
                if match and match.is_certain:
                    yield finding(
                        self.bound, "secrets.standIn", None, f"{quote(run.text)} would print a real credential"
                    )
