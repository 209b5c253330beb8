"""The checks of `bag check` and `doctor` that only read files. They gather the bounds' tests for the resolver."""

import shlex
import shutil
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import msgspec

from barry.bags.programs import check_hook_scripts, interpreter_of
from barry.catalog import guidance
from barry.catalog.actions import ActionCatalog
from barry.catalog.bound_warnings import warnings_about
from barry.catalog.definitions import Bag, Definitions
from barry.catalog.library import Library
from barry.catalog.packing import packed_bag
from barry.catalog.policies import definitions_for, places_for, required_bounds, resolve_selection
from barry.catalog.repository_policy import repository_bounds
from barry.catalog.schedules import BagSchedule
from barry.home import REPOSITORY_POLICY
from barry.manifests.bounds import BoundTest
from barry.manifests.reader import ManifestError, origin_of
from barry.protocol.messages import Refusal
from barry.protocol.policy import Bound, PackedBag, Policy
from barry.protocol.resolver import Selection
from barry.stores.store import read_migrations


@dataclass
class Inspection:
    subject: str
    identity: str
    policy: Policy
    """A policy with no bound, to which each test adds its own."""
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    tests: list[tuple[Bound, list[BoundTest]]] = field(default_factory=list)
    bags_with_tools: list[PackedBag] = field(default_factory=list)
    """The bags whose tools must be shown to load."""

    def attempt(self, check: Callable[[], object]) -> None:
        try:
            check()
        except Refusal as error:
            self.problems.append(str(error))

    def add_tests(self, definitions: Definitions, names: Iterable[str]) -> None:
        self.tests += [(definitions.bounds[name], tests) for name in names if (tests := definitions.tests.get(name))]

    def use_bags(self, library: Library, bags: Iterable[Bag]) -> None:
        """Puts bags in the tests' policy, without their stores, which a check must neither create nor migrate."""
        packed = (msgspec.structs.replace(packed_bag(library, library.base, bag), stores=()) for bag in bags)
        self.policy = msgspec.structs.replace(self.policy, bags=tuple(packed))


def _new_inspection(library: Library, subject: str, selection: Selection) -> Inspection:
    places = places_for(library, selection)
    policy = Policy(workspace=selection.workspace, user_home=selection.user_home, places=places)
    return Inspection(subject, selection.identity, policy)


def inspect_bag(library: Library, name_or_path: str, selection: Selection) -> Inspection:
    inspection = _new_inspection(library, name_or_path, selection)
    inspection.attempt(partial(_inspect_bag, library, inspection))
    return inspection


def _inspect_bag(library: Library, inspection: Inspection) -> None:
    subject = inspection.subject
    bag = library.bag_at(Path(subject)) if subject.startswith("/") else library.bag(subject)
    inspection.subject = bag.name
    own = {member.name: member for member in (bag, *library.extensions(bag))}
    reachable = library.with_composed(own.values())
    library.required_by(reachable)
    # A trait may refer to any installed bag. If such a bag is broken, its own check reports that.
    reachable = library.readable_bags()[0] | reachable
    definitions = Definitions(library.base, reachable)
    for trait in (trait for trait in definitions.traits.values() if trait.bag in own):
        for name in trait.includes:
            inspection.attempt(partial(definitions.trait, name))
        for name in trait.bounds:
            inspection.attempt(partial(definitions.bound, name))
        inspection.warnings += [
            f"{trait.origin}: trait `{trait.name}` grants `{namespace}`, but no installed bag has that name."
            for namespace in trait.namespaces
            if namespace not in reachable
        ]
    inspection.attempt(partial(_check_guidance, library, definitions, own, reachable))
    for member in own.values():
        for store in (store for store in member.file.stores.values() if store.migrations):
            inspection.attempt(partial(read_migrations, str(member.folder / str(store.migrations))))
        for run in [hook.run for hook in member.file.hooks] + [it.run for it in member.file.services.values()]:
            inspection.attempt(partial(_check_program, member, run))
        for hook in member.file.hooks:
            inspection.attempt(partial(check_hook_scripts, member.folder, hook.event, hook.run))
        inspection.warnings += _hidden_modules(member)
        for name in member.file.enforce:
            inspection.attempt(partial(definitions.bound, member.qualified(name, member.file.bounds)))
    _check_actions(library, inspection, definitions, own)
    declared = [name for name in definitions.bounds_declared_by(own) if name not in library.base.own_bounds]
    inspection.warnings += warnings_about(map(definitions.bound, declared), reachable)
    inspection.add_tests(definitions, declared)
    inspection.use_bags(library, reachable.values())
    inspection.bags_with_tools = [it for it in inspection.policy.bags if it.name in own and it.has_tools]


def _check_guidance(library: Library, definitions: Definitions, own: dict[str, Bag], reachable: dict[str, Bag]) -> None:
    instructions: dict[str, object] = {}
    for bag in reachable.values():
        try:
            instructions |= guidance.instructions_in(library, bag.folder, bag.name)
        except ManifestError:
            if bag.name in own:
                raise
    for trait in (trait for trait in definitions.traits.values() if trait.bag in own):
        for name in trait.instructions:
            guidance.look_up("instruction", name, instructions)
        for name in trait.skills:
            guidance.look_up("skill", name, guidance.available_skills(reachable.values()))


def _check_program(bag: Bag, run: str) -> None:
    program = shlex.split(run)[0]
    may_be_built = bag.file.dependencies and "/" not in program
    script = next((path for it in (run, program) if (path := bag.folder / it[:255]).is_file()), None)
    if not (script or shutil.which(program) or may_be_built):
        raise ManifestError(origin_of(run), f"`{program}` is neither a file in the bag nor a program on PATH.")
    if script and script.suffix != ".py":
        interpreter_of(script)


def _hidden_modules(bag: Bag) -> list[str]:
    if not bag.file.tools:
        return []
    tools = bag.folder / bag.file.tools
    modules = {path.stem: path for path in tools.parent.glob("*.py") if path != tools}
    modules |= {path.parent.name: path.parent for path in tools.parent.glob("*/__init__.py")}
    return [
        f"{modules[name]}: in a tool, `import {name}` gives Python's or Barry's module of that name; rename this one."
        for name in sorted(modules.keys() & {"barry", *sys.stdlib_module_names})
    ]


def _check_actions(library: Library, inspection: Inspection, definitions: Definitions, own: dict[str, Bag]) -> None:
    catalog = ActionCatalog(library, own)
    identity_bounds = [name for name, bag in definitions.enforced.items() if bag in own]
    with suppress(ManifestError):
        identity_bounds += required_bounds(library, library.identity(inspection.identity))
    jobs = (catalog.job(bag, name) for bag in own.values() for name in bag.file.jobs)
    actions = [*catalog.actions(), *jobs]
    inspection.problems += dict.fromkeys(action.problem for action in actions if action.problem)
    for scheduled in (BagSchedule(catalog, bag, name) for bag in own.values() for name in bag.file.schedules):
        try:
            scheduled.check(definitions)
            inspection.warnings += scheduled.warnings(definitions, identity_bounds)
        except Refusal as error:
            if str(error) not in inspection.problems:  # a broken action has been reported already
                inspection.problems.append(str(error))


def inspect_identity(library: Library, selection: Selection) -> Inspection:
    inspection = _new_inspection(library, selection.identity, selection)
    inspection.attempt(partial(_inspect_identity, library, selection, inspection))
    return inspection


def _inspect_identity(library: Library, selection: Selection, inspection: Inspection) -> None:
    identity = library.identity(selection.identity)
    inspection.warnings = identity.warnings  # these still count if the next line raises
    inspection.warnings = resolve_selection(library, selection).warnings
    bags, definitions = definitions_for(library, identity)
    inspection.use_bags(library, bags.values())
    written_here = [name for name, bound in identity.own_bounds.items() if bound.origin.startswith(f"{identity.path}:")]
    warnings = warnings_about(map(definitions.bound, written_here), bags)
    warnings += [
        f"{identity.path}: `{other}` has the same `id`, {identity.id}; give each identity its own."
        for other in library.sharing_id(identity)
    ]
    warnings += [
        f"{origin_of(name)}: the schedule `{name}` has `notify: {entry.notify}`, but `{identity.name}` has no "
        "`status_notify`, so no notice is sent."
        for bag in bags.values()
        for name, entry in bag.file.schedules.items()
        if entry.notify != "failures" and not identity.status_notify
    ]
    inspection.warnings = list(dict.fromkeys(inspection.warnings + warnings))
    inspection.add_tests(definitions, written_here)


def inspect_repository(library: Library, selection: Selection) -> Inspection:
    inspection = _new_inspection(library, REPOSITORY_POLICY, selection)
    if not (bounds := repository_bounds(library, selection.workspace, inspection.warnings.append)):
        raise Refusal(f"no {REPOSITORY_POLICY} has a bound for {selection.workspace}.")
    inspection.tests += [(bound, tests) for bound, tests in bounds if tests]
    inspection.warnings += warnings_about((it.bound for it in bounds), library.readable_bags()[0])
    return inspection
