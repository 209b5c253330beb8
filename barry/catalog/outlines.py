"""Outlines a version of a bag, so that `bag update` can show what an update would change and what it would break."""

import copy
import hashlib
import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from barry.catalog import guidance
from barry.catalog.actions import FILE_NAME as ACTION_FILE
from barry.catalog.actions import ActionCatalog
from barry.catalog.definitions import Bag, Definitions
from barry.catalog.inspection import Inspection, inspect_bag
from barry.catalog.library import Library
from barry.catalog.policies import default_selection, resolve_selection
from barry.catalog.schedules import timings_of
from barry.manifests.reader import ManifestError
from barry.protocol.actions import Action
from barry.protocol.resolver import Outline, OutlineBag, Selection


def outline_bag(library: Library, request: OutlineBag) -> tuple[Outline, Inspection]:
    """The caller adds the bag's tools to the outline, since only running the bag shows them."""
    registry = copy.deepcopy(library.registry)
    registry.bags[request.bag] = request.folder
    draft = Library(library.home, registry)
    outline, inspection = Outline({}, {}, []), inspect_bag(draft, request.bag, request.selection)
    try:
        _fill(outline, draft, draft.bag(request.bag))
    except ManifestError:
        return outline, inspection  # the inspection reports the same error
    before = dict(_problems(library, request.bag, request.selection))
    for user, problem in _problems(draft, request.bag, request.selection):
        if user not in before:
            outline.problems.append(f"it would break {user}: {problem}")
    return outline, inspection


def _problems(library: Library, changed: str, selection: Selection) -> Iterator[tuple[str, str]]:
    for name in library.identity_names:
        try:
            resolve_selection(library, default_selection(library.identity(name)))
        except ManifestError as error:
            yield f"the identity `{name}`", str(error)
    for name in library.registry.bags.keys() - {changed}:
        for problem in inspect_bag(library, name, selection).problems[:1]:
            yield f"the bag `{name}`", problem


def _fill(outline: Outline, library: Library, bag: Bag) -> None:
    own = {member.name: member for member in (bag, *library.extensions(bag))}
    family = library.with_composed(own.values())
    definitions = Definitions(library.base, family, library.required_by(family))
    for name in definitions.bounds_declared_by(own):
        if name not in library.base.own_bounds:
            outline.bounds[str(name)] = definitions.bounds[name]
    parts = [part for member in own.values() for part in _parts(library, member)]
    parts += [("enforced bound", name, "") for name in definitions.enforced]
    for trait in (trait for trait in definitions.traits.values() if trait.bag in own):
        parts.append(("trait", trait.name, ""))
        parts += [("grant", f"{trait.name}: {namespace}, {trait.access}", "") for namespace in trait.namespaces]
        parts += [("grant", f"{trait.name}: all of {other}", "") for other in trait.includes]
        parts += [("carried bound", f"{trait.name}: {bound}", "") for bound in trait.bounds]
    for kind, name, words in parts:
        outline.parts.setdefault(kind, {})[str(name)] = str(words)


def _parts(library: Library, bag: Bag) -> Iterator[tuple[str, str, str]]:
    file, prefix = bag.file, f"{bag.name.partition('/')[2]}/".lstrip("/")
    yield from (("secret", name, "") for name in (*file.secrets, *file.optional_secrets))
    yield from (("dependency", name, "") for name in file.dependencies)
    yield from (("composed bag", name, "") for name in file.bags)
    if file.tools:
        yield "code", prefix + file.tools, _fingerprint(bag.folder / file.tools)
    for hook in file.hooks:
        scope = f"for {', '.join(hook.tools)}" if hook.tools else ""
        yield "hook", f"{prefix}{hook.event}: {hook.run} {scope}".strip(), _fingerprints(bag, hook.run)
    for name, service in file.services.items():
        yield "service", prefix + name, f"{service.run} {_fingerprints(bag, service.run)}"
    for name, server in file.mcp.items():
        settings = [f"{key}={value}" for key, value in (server.env | server.headers).items()]
        words = [server.url or server.command or "", *server.args]
        yield "server", prefix + name, " ".join([*words, *settings, _fingerprints(bag, shlex.join(words))]).strip()
        yield from (("tool entry", f"{name}: {tool}", repr(entry)) for tool, entry in server.tools.items())
    for name, instruction in guidance.instructions_in(library, bag.folder, bag.name).items():
        yield "instruction", name, _digest(instruction)
    catalog = ActionCatalog(library, {bag.name: bag})
    for action in catalog.actions():
        yield "action", prefix + action.name, _summary(action, bag, _fingerprint(Path(action.folder, ACTION_FILE)))
    for name, job in file.jobs.items():
        yield "job", prefix + name, _summary(catalog.job(bag, name), bag, _digest(job))
    for (id, timing), entry in zip(timings_of(bag).items(), file.schedules.values(), strict=True):
        inline = "" if isinstance(entry.action, str) else _summary(catalog.inline(bag, id, entry.action), bag, "")
        yield "schedule", id, f"{timing.words}: {timing.action} {_digest(entry)} {inline}".strip()
    yield from (("skill", name, _fingerprint(bag.folder / "skills" / name / "SKILL.md")) for name in bag.skills)


def _summary(action: Action, bag: Bag, manifest: str) -> str:
    """The secrets that an action is given, and a hash of each text that decides what it does."""
    code = _fingerprints(bag, shlex.join(action.program.words)) if action.program else ""
    secrets = f"with {', '.join(action.secrets)}" if action.secrets else ""
    return " ".join(filter(None, (secrets, manifest, code, action.prompt and _digest(action.prompt))))


def _digest(value: object) -> str:
    return f"(text {hashlib.sha256(repr(value).encode()).hexdigest()[:8]})"


def _fingerprints(bag: Bag, command: str) -> str:
    """A hash of each of the bag's files that a command names, as `python3 hooks/check.py` does."""
    paths = (bag.folder / word.removeprefix("${bag}/") for word in dict.fromkeys([command, *shlex.split(command)]))
    return " ".join(_fingerprint(path) for path in paths if path.is_relative_to(bag.folder) and os.path.isfile(path))


def _fingerprint(path: Path) -> str:
    return f"(content {hashlib.sha256(path.read_bytes()).hexdigest()[:8]})" if path.is_file() else ""
