"""What the owner has opened with `barry allow`, for one repository or for all, and how that widens a policy."""

import re
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from barry.catalog.library import Library
from barry.catalog.owner import audit_changes, repository_of
from barry.manifests.inheritance import Identity
from barry.policy.hosts import check_secret_host
from barry.protocol.identities import Allowance, ChangeAllowances
from barry.protocol.messages import Refusal
from barry.protocol.policy import Bound, Rule
from barry.wording import first_few

_ORIGIN = "barry allow"
_SOCKETS_NAMED = 5


def allowances_in(library: Library, workspace: str) -> list[Allowance]:
    if not (allowances := library.registry.allowances):
        return []
    repository = repository_of(workspace)
    return [allowance for allowance in allowances if allowance.repository in (None, repository)]


def change_allowances(library: Library, request: ChangeAllowances) -> list[Allowance]:
    """Returns those that were named."""
    repository = None if request.everywhere else repository_of(request.workspace)
    named = [Allowance("write", folder, repository) for folder in dict.fromkeys(request.write)]
    named += [Allowance("socket", path, repository) for path in dict.fromkeys(request.sockets)]
    named += [Allowance("secret", name, repository, tuple(request.hosts)) for name in dict.fromkeys(request.secrets)]
    prepare = {"write": _make_folder, "socket": _check_socket, "secret": _check_secret}
    for allowance in named:
        (_check_is_given if request.remove else prepare[allowance.kind])(library, allowance)
    audit_changes(library.home, request.workspace, _ORIGIN, dict(_audited(it, remove=request.remove) for it in named))
    given = {_key_of(allowance): allowance for allowance in library.registry.allowances}
    for allowance in named:
        earlier = given.pop(_key_of(allowance), replace(allowance, hosts=())).hosts
        if not request.remove:  # hosts add up, and take the place of the real value
            given[_key_of(allowance)] = replace(
                allowance, hosts=allowance.hosts and tuple(dict.fromkeys(earlier + allowance.hosts))
            )
        elif left := tuple(host for host in earlier if allowance.hosts and host not in allowance.hosts):
            given[_key_of(allowance)] = replace(allowance, hosts=left)
    library.registry.allowances = list(given.values())
    library.registry.save(library.home)
    return named


def secret_settings(
    identity: Identity, allowances: list[Allowance]
) -> tuple[dict[str, tuple[str, ...]], tuple[str, ...]]:
    """The hosts of each secret, and the secrets that are revealed."""
    given = [
        (str(name), tuple(map(str, it.reference.hosts)), it.reference.reveal) for name, it in identity.secrets.items()
    ]
    given += [(it.value, it.hosts, not it.hosts) for it in allowances if it.kind == "secret"]
    hosts: dict[str, tuple[str, ...]] = {}
    for name, listed, _ in given:
        hosts |= {name: hosts.get(name, ()) + listed} if listed else {}
    return hosts, tuple(name for name, _, is_revealed in given if is_revealed)


def with_allowed_folders(bound: Bound) -> Bound:
    """A bound that lets the whole workspace be written does the same for the allowed folders.

    What it says of the workspace's git folder then goes for theirs. No other rule changes, so every denial holds.
    """
    if not bound.opens_the_workspace:
        return bound
    rules = {**bound.rules, "files.writable": (*bound.rules["files.writable"], Rule("${allowed}", _ORIGIN))}
    for field in ("files.deny", "files.denyWrite", "files.except"):
        if on_git := [rule for rule in rules.get(field, ()) if rule.text.startswith("${git}")]:
            rules[field] += tuple(replace(it, text=it.text.replace("${git}", "${allowed-git}", 1)) for it in on_git)
    return replace(bound, rules=rules)


def _make_folder(library: Library, allowance: Allowance) -> None:
    """A sandbox can open only a folder that exists."""
    if (folder := Path(allowance.value)) == folder.parent:
        raise Refusal("`/` would leave nothing closed. `barry identity bound unset workspace-only` lifts the bound.")
    if folder.is_relative_to(library.home.root.resolve()):
        raise Refusal(f"{folder} is in Barry's home, where no session may write.")
    with suppress(FileExistsError):
        folder.mkdir(parents=True)
    if not folder.is_dir():
        raise Refusal(f"{folder} is not a folder. Name the folder that holds it.")


def _check_socket(library: Library, allowance: Allowance) -> None:
    if (path := Path(allowance.value)).is_relative_to(library.home.root.resolve()):
        raise Refusal(f"{path} is in Barry's home, which no session may reach.")
    if path.is_dir() and (inside := [str(it) for it in sorted(path.iterdir()) if it.is_socket()]):
        raise Refusal(f"{path} is a folder. Name one of its sockets: {first_few(inside, _SOCKETS_NAMED)}.")
    if not path.is_socket():
        raise Refusal(f"there is no socket at {path}. Start its server first, or check the path.")


def _check_secret(library: Library, allowance: Allowance) -> None:
    if not re.fullmatch(r"[\w.-]+", allowance.value) or allowance.value.startswith("BARRY_"):
        raise Refusal("`--secret` takes the name of one of your secrets, such as STRIPE_KEY, and never its value.")
    for host in allowance.hosts:
        try:
            check_secret_host(host)
        except ValueError as error:
            raise Refusal(f"`{host}` is not valid for `--host`: {error}.") from None


def _key_of(allowance: Allowance) -> Allowance:
    return replace(allowance, hosts=())


def _check_is_given(library: Library, allowance: Allowance) -> None:
    same = (it for it in library.registry.allowances if _key_of(it) == _key_of(allowance))
    if not any(set(allowance.hosts) <= set(it.hosts) for it in same):
        raise Refusal(f"{allowance.value} is not allowed {allowance.where}. `barry allow` lists what is, and where.")


def _audited(allowance: Allowance, *, remove: bool) -> tuple[str, str]:
    subject = f"{'--remove ' if remove else ''}--{allowance.kind} {allowance.value}"
    subject += "".join(f" --host {host}" for host in allowance.hosts)
    return subject, f"The owner {'took this back' if remove else 'allowed this'} {allowance.where}."
