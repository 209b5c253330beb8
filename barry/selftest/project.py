"""The harmless commands with which `barry doctor --project` compares a session with the user's own shell."""

import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from barry.policy.tracked import run_git
from barry.system.repositories import repository_root

_EMPTY_TREE = "$(git hash-object -t tree /dev/null)"
_SIGNS_IF_SET_TO = "$(git config --type=bool commit.gpgsign | sed -n s/true/-S/p)"
"""An identity may sign where the user's own settings don't."""
_AGENT_FIX = "Load the key into ssh-agent with `ssh-add`, since a session can't read a key's file."
_LOGIN_FIX = "Add `{}` to `logins` in identity.yaml, so that a session may use this login through a stand-in."
_AWS_FIX = "AWS's keys sign each request, so no stand-in works. `amend:` in identity.yaml can let a session read them."


class Trial(NamedTuple):
    name: str
    command: str
    """A shell line. Its first word must be on the PATH."""
    fix: str
    """For a difference that no denial explains."""
    needs: str = ""
    """The trial applies if any of these exists, from the workspace or from `~`."""
    compares_output: bool = False
    fix_if_bare_fails: str | None = None


_PACKAGE_FIX = "`barry allow --write DIR` opens a folder that it needs, and `amend:` a file of its settings."
_TRIALS = (
    Trial("npm", "npm config get registry && npm config get cache", _PACKAGE_FIX, "package.json", True),
    Trial("pnpm", "pnpm config get registry && pnpm store path", _PACKAGE_FIX, "pnpm-lock.yaml", True),
    Trial("Yarn", "yarn --version", _PACKAGE_FIX, "yarn.lock", True),
    Trial("Bun", "bun pm cache", _PACKAGE_FIX, "bun.lock bun.lockb", True),
    Trial("pip", "pip cache dir && pip config list >/dev/null", _PACKAGE_FIX, "requirements.txt pyproject.toml", True),
    Trial("uv", "uv cache dir && uv python find", _PACKAGE_FIX, "uv.lock", True),
    Trial("Poetry", "poetry env info --path", _PACKAGE_FIX, "poetry.lock", True),
    Trial("Cargo", "cargo metadata --no-deps --offline --format-version 1", _PACKAGE_FIX, "Cargo.toml", True),
    Trial("Go", "go env GOPROXY GOMODCACHE GOFLAGS", _PACKAGE_FIX, "go.mod", True),
    Trial("Bundler", "bundle check --dry-run", _PACKAGE_FIX, "Gemfile.lock"),
    Trial(
        "Docker",
        "docker version",
        "`barry allow --socket docker` admits Docker's socket.",
        "Dockerfile compose.yaml compose.yml docker-compose.yaml docker-compose.yml",
    ),
    Trial("gh's login", "gh api user", _LOGIN_FIX.format("gh"), "~/.config/gh/hosts.yml"),
    Trial("npm's login", "npm whoami", _LOGIN_FIX.format("npm"), "~/.npmrc"),
    Trial("AWS's login", "aws sts get-caller-identity", _AWS_FIX, "~/.aws/credentials ~/.aws/sso"),
)


def trials_for(workspace: Path, environment: Mapping[str, str]) -> list[Trial]:
    """`environment` is the user's, with the identity's variables."""

    def applies(trial: Trial) -> bool:
        is_used = not trial.needs or any((workspace / os.path.expanduser(it)).exists() for it in trial.needs.split())
        return is_used and bool(shutil.which(trial.command.split()[0]))

    return list(filter(applies, (*_git_trials(workspace, environment), *_TRIALS)))


def _git_trials(workspace: Path, environment: Mapping[str, str]) -> Iterator[Trial]:
    def answer(*words: str) -> str:
        return os.fsdecode(run_git(workspace, environment, *words) or b"").strip()

    if not (shutil.which("git") and (root := repository_root(workspace))):
        return
    hidden_fix = "A denied file's edits are hidden from a session. Commit them, or make an exception with `amend:`."
    yield Trial("git status", "git status --porcelain --untracked-files=no", hidden_fix, compares_output=True)
    if answer("config", "--type=bool", "commit.gpgsign") == "true":
        is_ssh = answer("config", "gpg.format") == "ssh"
        fix = _AGENT_FIX if is_ssh else "Unlock the key by signing once outside a session, and check `gpg.program`."
        yield Trial("a signed commit", f"git commit-tree {_SIGNS_IF_SET_TO} -m trial {_EMPTY_TREE}", fix)
    if answer("remote"):
        yield Trial("git's remote", "git ls-remote --quiet --heads", _AGENT_FIX)
    if (root / ".gitattributes").is_file() and b"filter=lfs" in (root / ".gitattributes").read_bytes():
        hook = '"$(git rev-parse --git-path hooks/pre-push)"'
        fix = "Run `git lfs install` here yourself, since a session can't write git's hooks."
        yield Trial(
            "git-lfs", f"git lfs ls-files && grep -qs lfs {hook}", fix, compares_output=True, fix_if_bare_fails=fix
        )
