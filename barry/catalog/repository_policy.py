"""Finds the `.barry-policy.yaml` files that hold in a workspace, and reads their bounds."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from barry.bags import git
from barry.catalog.library import Library, parse_manifest
from barry.home import REPOSITORY_POLICY
from barry.ipc import commands
from barry.manifests.bag import FILE_NAME, DeclaredBound
from barry.manifests.bounds import BoundTest
from barry.manifests.convert import convert
from barry.manifests.reader import ManifestError, origin_of
from barry.manifests.repository_policy import RepositoryPolicyFile, check_takes_away
from barry.policy.patterns import quoted, split_pattern
from barry.policy.tracked import run_git
from barry.protocol.messages import Refusal
from barry.protocol.policy import OF_THE_REPOSITORY, SELF_BOUND, Bound, Rule
from barry.system.repositories import git_folders, main_checkout

_DEFAULT_BRANCHES = ("refs/remotes/origin/HEAD", "refs/heads/main", "refs/heads/master")
_ANCHORED = ("files.deny", "files.denyWrite", "files.except", "files.writable")


class RepositoryBound(NamedTuple):
    bound: Bound
    tests: list[BoundTest]


def repository_bounds(
    library: Library, workspace: str, on_broken_branch: Callable[[str], None] | None = None
) -> list[RepositoryBound]:
    """Those of each repository around the workspace. Two different bounds of one name both hold.

    With `on_broken_branch`, a broken file on the default branch is left out, so that its repair can be tested.
    """
    found: dict[str, RepositoryBound] = {}
    for root, file in _policy_files(library, Path(workspace), on_broken_branch):
        shared = [_shared_bounds(library, address) for address in file.addresses]
        for key, declared in (entry for bounds in (file.bounds, *shared) for entry in bounds.items()):
            bound = anchored(
                declared.bound.bound(OF_THE_REPOSITORY + key, declared.description, origin_of(key)), root, workspace
            )
            if not any(_terms_of(bound) == _terms_of(it.bound) for it in found.values()):
                name = f"{bound.name}+{len(found)}" if bound.name in found else bound.name
                found[name] = RepositoryBound(replace(bound, name=name), declared.tests)
    return list(found.values())


def protecting_policy_files(bound: Bound, workspace: str) -> Bound:
    """Adds the files above the workspace by their paths, since a sandbox looks for a bare name only beneath it."""
    paths = (folder / REPOSITORY_POLICY for folder in Path(workspace).parents)
    if bound.name != SELF_BOUND or not (above := [quoted(path) for path in paths if path.is_file()]):
        return bound
    rules = (*bound.rules["files.denyWrite"], *(Rule(path, bound.origin) for path in above))
    return replace(bound, rules=bound.rules | {"files.denyWrite": rules})


def fetch_shared_bounds(library: Library, workspace: str) -> None:
    """The user's own process does this, since it has their credentials, and no session can make it run."""
    for root, file in _policy_files(library, Path(workspace), lambda _: None):  # which the resolver then refuses
        for text, address in ((it, git.parse_address(it)) for it in file.addresses):
            if not (library.home.checkouts / str(address.ref)).exists():
                commands.need_own_process()  # git may have to ask for a passphrase, at the terminal
                url = str(root / address.url) if address.url.startswith(".") else address.url
                try:
                    git.check_out(library.home, address._replace(url=url))
                except Refusal as error:
                    raise ManifestError(origin_of(text), f"the bounds in `from` can't be fetched: {error}") from None


def _policy_files(
    library: Library, workspace: Path, on_broken_branch: Callable[[str], None] | None
) -> Iterator[tuple[Path, RepositoryPolicyFile]]:
    """The default branch's file holds on every other branch too, so that no switch of branch escapes it."""
    folders = (workspace, *workspace.parents)
    for root in [folder for folder in folders if os.path.lexists(folder / ".git")] or [workspace]:
        paths = [folder / REPOSITORY_POLICY for folder in dict.fromkeys((root, main_checkout(root) or root))]
        for path in filter(os.path.lexists, paths):
            if path.is_symlink():
                raise ManifestError(str(path), "it is a link. Use `from:` for bounds that are kept elsewhere.")
            yield root, convert(library.node(path), RepositoryPolicyFile)
        for branch, content in _on_the_default_branch(root):
            if not (os.path.lexists(paths[0]) and _replaces(library.read(paths[0]), content, root, branch)):
                try:
                    yield root, _parsed_from(branch, content)
                except ManifestError as error:
                    if not (on_broken_branch and os.path.lexists(paths[0])):
                        raise
                    on_broken_branch(str(error))


def _parsed_from(branch: str, content: bytes) -> RepositoryPolicyFile:
    origin = f"{branch}:{REPOSITORY_POLICY}"
    try:
        return convert(parse_manifest(content, origin), RepositoryPolicyFile)
    except ManifestError as error:
        advice = "That branch's file holds on every branch, so no session starts until that branch has the repair."
        raise ManifestError("", f"{error} {advice}") from None


def _replaces(on_disk: bytes, content: bytes, root: Path, branch: str) -> bool:
    """Whether the file on disk stands in for the default branch's own.

    A session can bring back any older edition, as with `git revert`. So only an edit that git has never seen, which
    must be the user's, replaces the remote's file.
    """
    if not _is_checked_out(root, branch):
        return False
    if on_disk == content or not branch.startswith("refs/remotes/"):
        return True
    for edition in {on_disk, on_disk.replace(b"\r\n", b"\n")}:
        blob = os.fsdecode(run_git(root, os.environ, "hash-object", "--stdin", input=edition) or b"").strip()
        if not blob or run_git(root, os.environ, "cat-file", "-e", blob) is not None:
            return False
    return True


def _on_the_default_branch(root: Path) -> Iterator[tuple[str, bytes]]:
    if not os.path.lexists(root / ".git"):
        return
    names = "".join(f"{branch}:{REPOSITORY_POLICY}\n" for branch in _DEFAULT_BRANCHES).encode()
    output = run_git(root, os.environ, "--no-replace-objects", "cat-file", "--batch", input=names) or b""
    if header := re.match(rb"(?P<missing>(?:\S+ missing\n)*)\w+ blob (?P<size>\d+)\n", output):
        yield _DEFAULT_BRANCHES[header["missing"].count(b"\n")], output[header.end() :][: int(header["size"])]


def _is_checked_out(root: Path, branch: str) -> bool:
    folders = git_folders(root)
    with suppress(OSError):
        name = (folders[-1] / branch).read_text() if branch.endswith("HEAD") else branch
        head = (folders[min(1, len(folders) - 1)] / "HEAD").read_text().strip().removeprefix("ref: refs/heads/")
        return head == re.sub(r"\A(ref: )?refs/(heads|remotes/origin)/", "", name.strip())
    return False


def _shared_bounds(library: Library, text: str) -> Mapping[str, DeclaredBound]:
    """Of a bag, nothing but its bounds is read: those that it enforces, or all if it enforces none."""
    address = git.parse_address(text)
    if not (checkout := library.home.checkouts / str(address.ref)).exists():
        raise ManifestError(origin_of(text), "this commit has not been fetched. `barry policy test` fetches it.")
    with suppress(OSError):
        git.shared_bounds_mark(checkout).touch()
    folder = (checkout / address.subfolder).resolve()
    paths = [folder / name for name in (FILE_NAME, REPOSITORY_POLICY) if (folder / name).is_file()]
    if not (paths and paths[0].resolve().is_relative_to(checkout.resolve())):
        raise ManifestError(origin_of(text), f"that commit has no {FILE_NAME} or {REPOSITORY_POLICY} there.")
    if paths[0].name == REPOSITORY_POLICY:
        if (file := convert(library.node(paths[0]), RepositoryPolicyFile)).addresses:
            raise ManifestError(origin_of(text), "that file has a `from` of its own. List each address here instead.")
        return file.bounds
    bag = library.bag_at(folder).file
    enforced = {name.removeprefix(f"{bag.name}:"): name for name in bag.enforce}
    if other := next((name for key, name in enforced.items() if key not in bag.bounds), None):
        raise ManifestError(origin_of(text), f"that bag enforces `{other}`, which it doesn't declare itself.")
    check_takes_away(bounds := {name: it for name, it in bag.bounds.items() if name in enforced or not enforced})
    return bounds


def anchored(bound: Bound, root: Path, workspace: str) -> Bound:
    """A repository's patterns start from its root, in whichever of its folders a session works."""

    def from_the_root(pattern: str) -> str:
        folders, segments = split_pattern(pattern, {"workspace": [workspace]})
        return "/".join([quoted(root), *segments]) if folders == [workspace] and segments else pattern

    if str(root) == workspace:
        return bound
    lists = {it: rules for it, rules in bound.rules.items() if it in _ANCHORED}
    changed = {it: tuple(replace(rule, text=from_the_root(rule.text)) for rule in rules) for it, rules in lists.items()}
    return replace(bound, rules=bound.rules | changed)


def _terms_of(bound: Bound) -> object:
    rules = {field: [rule.text for rule in listed] for field, listed in bound.rules.items()}
    return bound.name.partition("+")[0], rules, bound.sandbox, bound.trust, bound.mode
