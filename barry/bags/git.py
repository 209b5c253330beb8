"""Fetches bags from git. Git runs in the user's own process, so their ssh agent and credential helpers work."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from barry.bags.signatures import require_signature
from barry.home import Home
from barry.protocol.identities import GitSource
from barry.protocol.messages import Refusal

_ADDRESS = re.compile(
    r"(?:git\+)?(?P<url>(?:[a-z]+://[^/]*|[\w.-]+@[\w.-]+:)?[^@#]*?)(?<![:/])(?://(?P<inner>[^@#]+))?/?"
    r"(?:@(?P<ref>[^#:]+))?(?:#(?:subdirectory=)?(?P<fragment>.+))?"
)
_CREDENTIAL = re.compile(r"[a-z]+://([^/@:]*:[^/@]+|(gh[pousr]_|github_pat_|glpat-)[^/]*)@")


class Address(NamedTuple):
    url: str
    ref: str | None
    subfolder: str


def parse_address(text: str) -> Address:
    """`URL[@REF][#SUBFOLDER]`, or `URL//SUBFOLDER[@REF]`."""
    if not (match := _ADDRESS.fullmatch(text)) or (match["ref"] or "").startswith("-"):
        raise Refusal(f"`{text}` is not a git address. Write URL, URL@REF or URL@REF#SUBFOLDER.")
    if _CREDENTIAL.match(match["url"]):
        raise Refusal("that address holds a password, which Barry would store. Use ssh or a git credential helper.")
    url = os.path.abspath(match["url"]) if os.path.exists(match["url"]) else match["url"]
    return Address(url, match["ref"], (match["fragment"] or match["inner"] or "").strip("/"))


def is_repository(url: str) -> bool:
    try:
        _git("ls-remote", "--", url, "HEAD", GIT_TERMINAL_PROMPT="0")
    except Refusal:
        return False
    return True


def check_out(home: Home, address: Address, signer: str | None = None) -> Path:
    """Each commit has a folder of its own that never changes, so a live session keeps the code it started with."""
    home.create()
    home.checkouts.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home.checkouts, prefix=".") as scratch:
        clone = Path(scratch, "clone")
        _git("clone", "--quiet", "--no-checkout", "--", address.url, str(clone))
        commit = _commit_of(clone, address)
        if signer:
            require_signature(clone, commit, signer, _inherited_variables())
        if not (checkout := home.checkouts / commit).exists():
            _git("-C", str(clone), "-c", "core.autocrlf=false", "checkout", "--quiet", "--detach", commit)
            shutil.rmtree(clone / ".git")
            clone.rename(checkout)
    checkout.touch()  # an old one may be about to be installed again, and must not be removed meanwhile
    return checkout


def shared_bounds_mark(checkout: Path) -> Path:
    """A file that is touched whenever a repository's policy takes bounds from the checkout."""
    return checkout.with_name(f"{checkout.name}.shared")


def fetch(home: Home, address: Address, signer: str | None = None) -> tuple[Path, GitSource]:
    checkout = check_out(home, address, signer)
    folder = (checkout / address.subfolder).resolve()
    if not (folder.is_relative_to(checkout.resolve()) and (folder / "bag.yaml").is_file()):
        others = sorted(str(path.parent.relative_to(checkout)) for path in checkout.rglob("bag.yaml"))
        hint = f" Add `#{others[0]}` for the one in that folder." if others else ""
        raise Refusal(f"{address.url} has no bag.yaml in `{address.subfolder or '.'}`.{hint}")
    return folder, GitSource(*address, checkout.name, signer)


def _commit_of(clone: Path, address: Address) -> str:
    is_an_id = re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", address.ref or "")  # which no branch may pass for
    for name in (address.ref,) if is_an_id else (f"origin/{address.ref}", address.ref) if address.ref else ("HEAD",):
        try:
            return _git("-C", str(clone), "rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")
        except Refusal:
            continue
    raise Refusal(f"{address.url} has no branch, tag or commit `{address.ref or 'HEAD'}`.")


def _inherited_variables() -> dict[str, str]:
    """In a git hook, those that are left out name the user's own repository."""
    return {name: it for name, it in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")}


def _git(*arguments: str, **variables: str) -> str:
    try:
        process = subprocess.run(
            ["git", *arguments],
            env=_inherited_variables() | variables,
            capture_output=True,
            text=True,
            errors="replace",
        )
    except FileNotFoundError:
        raise Refusal("this needs `git`, which is not on your PATH.") from None
    if process.returncode:
        raise Refusal(f"git failed: {process.stderr.strip().partition(chr(10))[0].removeprefix('fatal: ')}")
    return process.stdout.strip()
