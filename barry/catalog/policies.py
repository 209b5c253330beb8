"""Resolves a selection into a policy: traits grant tools, and bounds restrict them.

`resolve_selection` is the entry point. It also finds the places, the folders that `${name}` stands for in a rule.
"""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from operator import itemgetter
from pathlib import Path

from msgspec.structs import replace

from barry.catalog import guidance
from barry.catalog.actions import ActionCatalog
from barry.catalog.allowances import allowances_in, secret_settings, with_allowed_folders
from barry.catalog.bound_warnings import warnings_about
from barry.catalog.definitions import Bag, Definitions
from barry.catalog.identity_folders import bound_against_others, profiles_of, worktrees_of
from barry.catalog.library import Library
from barry.catalog.packing import packed_bag
from barry.catalog.repository_policy import anchored, protecting_policy_files, repository_bounds
from barry.catalog.trust import trust_in
from barry.home import PACKAGE, REPOSITORY_POLICY
from barry.manifests.harnesses import DEFAULT_HARNESS
from barry.manifests.inheritance import Identity
from barry.manifests.reader import ManifestError, origin_of
from barry.protocol.policy import SELF_BOUND, Bound, GitIdentity, Grant, Limit, Policy
from barry.protocol.resolver import HarnessSettings, ResolvedPolicy, Selection, Trait
from barry.system.caches import cache_folders
from barry.system.credential_variables import moved_credentials
from barry.system.repositories import git_folders, repositories_around, repository_root

MAX_RULES = 100_000
_CODE_FOLDERS = [PACKAGE, *sorted(path.resolve() for path in PACKAGE.iterdir() if path.is_symlink())]
"""In a clone, some of the package's folders are links to top-level folders."""
_CONFIG_FOLDERS = {
    "claude": (".claude", "CLAUDE_CONFIG_DIR"),
    "codex": (".codex", "CODEX_HOME"),
    "pi": (".pi/agent", "PI_CODING_AGENT_DIR"),
    "gnupg": (".gnupg", "GNUPGHOME"),
    "xdg-config": (".config", "XDG_CONFIG_HOME"),
    "xdg-data": (".local/share", "XDG_DATA_HOME"),
}
_PROFILE_PLACES = {"claude-code": "claude", "codex": "codex", "opencode": "xdg-data", "pi": "pi"}


def resolve_selection(library: Library, selection: Selection) -> ResolvedPolicy:
    identity = library.identity(selection.identity)
    bags, definitions = definitions_for(library, identity)
    places = places_for(library, selection)
    _check_references(identity, definitions)
    traits, bound_sources = select(identity, definitions, selection)
    bounds = tuple(map(definitions.bound, sorted(bound_sources)))
    bounds = tuple(
        _amended_from_the_root(it, selection.workspace) if it.name in identity.amended else it for it in bounds
    )
    of_repository = [it.bound for it in repository_bounds(library, selection.workspace)]
    bound_sources |= {bound.name: REPOSITORY_POLICY for bound in of_repository}
    _check_rule_count(bounds := (*bounds, *of_repository))
    warning_bounds = tuple(bound for bound in bounds if bound.mode == "warn")
    bounds = tuple(protecting_policy_files(bound, selection.workspace) for bound in bounds if bound.mode != "warn")
    if (others := bound_against_others(library, identity, selection.user_home)) and len(bounds) > 1:
        bounds, bound_sources[others.name] = (*bounds, others), "other identities' `folders` and profiles"
    profiles = profiles_of(library, identity)
    for harness, folder in profiles.items():
        places[_PROFILE_PLACES[harness]] += (str(folder),)
    if places["allowed"]:
        bounds = tuple(map(with_allowed_folders, bounds))
    packed = tuple(packed_bag(library, identity, bags[name]) for name in sorted(bags))
    if any(bag.stores for bag in packed) and (twins := library.sharing_id(identity)):
        problem = f"`{twins[0]}` has the same `id`, so the two would share their stores; give each its own."
        raise ManifestError(str(identity.path), problem)
    instructions = guidance.available_instructions(library, identity, bags.values())
    allowances = allowances_in(library, selection.workspace)
    secret_hosts, revealed = secret_settings(identity, allowances)
    policy = Policy(
        workspace=selection.workspace,
        user_home=selection.user_home,
        identity=identity.name,
        identity_id=identity.id,
        traits=tuple(trait.name for trait in traits),
        grants=tuple(Grant(namespace, trait.access, trait.name) for trait in traits for namespace in trait.namespaces),
        bounds=bounds,
        warning_bounds=warning_bounds,
        git=GitIdentity(**identity.git),
        variables=_variables_of(identity, selection),
        tool_discovery=identity.tool_discovery,
        checkpoints=identity.checkpoints,
        allows_watcher=identity.program_watcher,
        places=places,
        bags=packed,
        instructions=guidance.mounted_instructions(instructions, definitions, traits),
        skills=guidance.mounted_skills(guidance.available_skills(bags.values()), traits),
        actions=ActionCatalog(library, bags).index(),
        sockets=tuple(it.value for it in allowances if it.kind == "socket"),
        secret_hosts=secret_hosts,
        revealed=revealed,
        logins=tuple(map(str, identity.logins)),
        trust=trust_in(library, selection, bounds),
        bag_secrets=tuple(str(name) for name, secret in identity.secrets.items() if secret.reference.bags_only),
    )
    namespaces = {bag.namespace for bag in bags.values()}
    unpacked_grants = [
        f"{origin_of(name) or trait.origin}: trait `{trait.name}` grants `{name}`, which no packed bag provides. "
        f"`barry pack {name}` adds it."
        for trait in traits
        for name in trait.namespaces
        if name not in namespaces
    ]
    return ResolvedPolicy(
        policy=policy,
        traits=traits,
        bound_sources=bound_sources,
        harness=identity.harness or DEFAULT_HARNESS,
        adapters={
            name: HarnessSettings(it.model, it.mode, it.endpoint, str(profiles.get(name, "")) or None)
            for name, it in identity.adapters.items()
        },
        ui=identity.ui,
        warnings=identity.warnings + unpacked_grants + warnings_about(bounds, namespaces),
        worktree=identity.worktree,
        worktrees_folder=str(worktrees_of(library, identity)),
        budget=identity.budget,
        daily_budget=Limit(identity.usd_per_day),
    )


def definitions_for(library: Library, identity: Identity) -> tuple[dict[str, Bag], Definitions]:
    bags = library.packed(identity)
    return bags, Definitions(identity, bags, library.required_by(bags))


def default_selection(identity: Identity) -> Selection:
    return Selection(identity=identity.name, workspace="/", user_home="/")


def required_bounds(library: Library, identity: Identity) -> list[str]:
    """The bounds of a session that selects nothing. Raises `ManifestError` if the identity can't be used."""
    _, definitions = definitions_for(library, identity)
    _check_references(identity, definitions)
    _, bound_sources = select(identity, definitions, default_selection(identity))
    return [definitions.bound(name).name for name in bound_sources]


def select(identity: Identity, definitions: Definitions, selection: Selection) -> tuple[list[Trait], dict[str, str]]:
    """The traits in force, and the name of each bound in force with what put it there."""
    names = list(selection.traits)
    if selection.default_traits:
        names += [name for name, is_default in identity.traits.items() if is_default]
    if identity.bag_grant == "identity":
        names += [name for name in identity.bags if name in definitions.traits and name in definitions.bags]
    traits = _with_included(names, definitions)
    return traits, {
        **dict.fromkeys(selection.bounds, "--bound"),
        **{name: f"trait {trait.name}" for trait in traits for name in trait.bounds},
        **{name: f"bag {bag}" for name, bag in definitions.enforced.items()},
        **{name: f"identity {identity.name}" for name, required in identity.bounds.items() if required},
        SELF_BOUND: "always on",
    }


def _check_rule_count(bounds: Iterable[Bound]) -> None:
    counts = [(sum(map(len, bound.rules.values())), bound) for bound in bounds]
    if sum(count for count, _ in counts) > MAX_RULES:
        _, largest = max(counts, key=itemgetter(0))
        problem = f"this policy has more rules than the limit of {MAX_RULES:,}; shorten `{largest.name}`, its largest."
        raise ManifestError(largest.origin, problem)


def _check_references(identity: Identity, definitions: Definitions) -> None:
    """Refuses a misspelt name even where it is optional, so that the error doesn't wait until someone selects it."""
    for name in identity.traits:
        definitions.trait(name)
    for name in identity.bounds:
        definitions.bound(name)
    for trait in _with_included((name for name in identity.traits if name in identity.own_traits), definitions):
        for name in trait.bounds:
            definitions.bound(name)


def _with_included(names: Iterable[str], definitions: Definitions) -> list[Trait]:
    traits: dict[str, Trait] = {}
    pending = list(names)
    while pending:
        if (name := pending.pop()) not in traits:
            traits[name] = definitions.trait(name)
            pending += traits[name].includes
    return [traits[name] for name in sorted(traits)]


def places_for(library: Library, selection: Selection) -> dict[str, tuple[str, ...]]:
    """The folders that each `${name}` stands for in file patterns, on this machine and for this selection."""
    home, variables = Path(selection.user_home), selection.environment
    editable = library.bag(selection.edit_bag).name if selection.edit_bag else None
    own_environment = [Path(sys.prefix)] if sys.prefix != sys.base_prefix else []
    allowed = [Path(it.value) for it in allowances_in(library, selection.workspace) if it.kind == "write"]
    places = {
        "git": git_folders(Path(selection.workspace)),
        "repositories": repositories_around(Path(selection.workspace), home),
        "allowed": allowed,
        "allowed-git": [it for folder in allowed if (folder / ".git").exists() for it in git_folders(folder)],
        "caches": [Path(folder) for folder in cache_folders(selection.user_home, variables)],
        "tmp": [Path(folder) for folder in ("/tmp", "/var/tmp", variables.get("TMPDIR")) if folder],
        "checkouts": [Path(top) for top in selection.checkouts],
        "barry-home": [library.home.root],
        "barry-code": [*_CODE_FOLDERS, *own_environment],
        "identities": [library.base_overlay.parent, *(it.path.parent for it in library.identities)],
        "bags": [Path(folder) for name, folder in library.registry.bags.items() if name != editable],
        "stores": [Path(f"{store}{suffix}") for store in _outside_stores(library) for suffix in ("", "-wal")],
    }
    of_identity = _variables_of(library.identity(selection.identity), selection)
    credentials = moved_credentials([variables, of_identity], selection.workspace)
    places |= {name: [*map(Path, files)] for name, files in credentials.items()}
    places["moved-credentials"] = [Path(file) for files in credentials.values() for file in files]
    for name, (usual, variable) in _CONFIG_FOLDERS.items():
        # The usual folder counts too, since a later session may not have the variable.
        moved = variables.get(variable, f"~/{usual}")
        places[name] = [home / usual, home / moved[2:] if moved.startswith("~/") else Path(moved)]
    return {
        name: tuple(dict.fromkeys(os.path.normpath(os.path.join(selection.workspace, folder)) for folder in folders))
        for name, folders in places.items()
    }


def _amended_from_the_root(bound: Bound, workspace: str) -> Bound:
    """An exception such as `certs/dev.pem` holds from the repository's root too, wherever a session starts."""
    if not (root := repository_root(Path(workspace))) or "files.except" not in bound.rules:
        return bound
    both = (*bound.rules["files.except"], *anchored(bound, root, workspace).rules["files.except"])
    return replace(bound, rules=bound.rules | {"files.except": tuple(dict.fromkeys(both))})


def _variables_of(identity: Identity, selection: Selection) -> dict[str, str]:
    """`~/` is expanded where a shell would expand it in an assignment."""
    tilde = re.compile(r"(?:\A|(?<=:))~(?=/)")
    return {name: tilde.sub(lambda _: selection.user_home, value) for name, value in identity.variables.items()}


def _outside_stores(library: Library) -> Iterator[str]:
    """The stores that any identity keeps outside the home, since no identity may read another's."""
    for name in library.identity_names:
        with suppress(ManifestError):
            for settings in library.identity(name).bags.values():
                yield from filter(None, (options.path() for options in settings.stores.values()))
