"""Reads the schedules of a bag, and checks that each one can run."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

from barry.catalog.actions import ActionCatalog
from barry.catalog.definitions import Bag, Definitions
from barry.home import SHIPPED_BAGS
from barry.manifests.bag import ScheduleEntry
from barry.manifests.harnesses import harness_id
from barry.manifests.reader import ManifestError, origin_of
from barry.protocol.actions import Action
from barry.protocol.messages import Refusal
from barry.runs.plans import steps_of
from barry.schedules import timetable
from barry.schedules.timetable import GITHUB_EVENTS, Timing
from barry.wording import suggest


def timings_of(bag: Bag) -> dict[str, Timing]:
    return {f"{bag.name}/{name}": _timing(bag, name, entry) for name, entry in bag.file.schedules.items()}


def _timing(bag: Bag, name: str, entry: ScheduleEntry) -> Timing:
    trigger, problem = None, None
    try:
        trigger = timetable.trigger_of(entry)
    except Refusal as error:
        problem = str(error)
    action = entry.action if isinstance(entry.action, str) else entry.action.name or name
    words = next(
        f"{key} {value}" for key in ("every", "cron", "at", "github") if (value := getattr(entry, key)) is not None
    )
    overlap = entry.overlap or ("queue" if entry.github else "skip")
    return Timing(bag.name, action, words, trigger, entry.timezone, entry.missed, overlap, entry.description, problem)


class BagSchedule:
    """One schedule of a bag, with the action, traits and bounds that it refers to."""

    def __init__(self, catalog: ActionCatalog, bag: Bag, name: str) -> None:
        self._catalog, self.bag = catalog, bag
        if not (entry := bag.file.schedules.get(name)):
            raise Refusal(f"`{bag.name}` no longer has the schedule `{name}`.")
        self.entry, self._name = entry, name
        self.traits = tuple(bag.qualified(it, {*bag.file.traits, bag.file.name}, is_trait=True) for it in entry.traits)
        self.bounds = tuple(bag.qualified(it, bag.file.bounds) for it in entry.bounds)
        self.workspace = os.path.realpath(Path(bag.folder, os.path.expanduser(entry.workspace or ".")))

    @classmethod
    def packed(cls, catalog: ActionCatalog, bags: Mapping[str, Bag], id: str, identity: str) -> Self:
        bag, _, name = id.rpartition("/")
        if bag not in bags:
            raise Refusal(f"`{identity}` doesn't pack `{bag}`. Pack it, or use `barry schedule assign`.")
        return cls(catalog, bags[bag], name)

    def action(self) -> Action:
        """The schedule's action. Raises `Refusal` unless it could run unattended with the schedule's inputs."""
        catalog, reference = self._catalog, self.entry.action
        if isinstance(reference, str):
            action = catalog.referred_to(reference, self.bag)
        else:
            action = catalog.inline(self.bag, self._name, reference)
        tree = catalog.tree(action)
        try:
            if action.context != "none":
                raise Refusal(f"`{action.name}` needs `context: none`, as a schedule has no conversation to give it.")
            if not self.entry.github:  # a GitHub schedule's inputs come with each event
                steps_of(tree, self.entry.inputs)
        except Refusal as error:
            raise ManifestError(self._origin, str(error)) from None
        return action

    def check(self, definitions: Definitions) -> None:
        timetable.trigger_of(self.entry)
        self.action()
        if self.entry.harness:
            harness_id(self.entry.harness)
        for name in self.traits:
            definitions.trait(name)
        for name in self.bounds:
            definitions.bound(name)

    def warnings(self, definitions: Definitions, identity_bounds: list[str]) -> list[str]:
        """Call this after `check` has passed. `identity_bounds` are the bounds that the schedule's identity adds."""
        warnings, names = [], [*self.bounds, *identity_bounds]
        with suppress(ManifestError):
            names += [name for trait in map(definitions.trait, self.traits) for name in trait.bounds]
        for bound in (definitions.bounds[name] for name in dict.fromkeys(names) if name in definitions.bounds):
            # The default bounds ask only about what no schedule should do unasked, so a denial is no surprise.
            is_default = bound.name in ("safe-git", "ask-irreversible") and bound.origin.startswith(str(SHIPPED_BAGS))
            if bound.rules.keys() & {"askTools", "shell.ask"} and not is_default:
                warnings.append(f"`{bound.name}` asks for approval, and a schedule's calls are denied instead.")
        if not os.path.isdir(self.workspace):
            warnings.append(f"its workspace, {self.workspace}, is not a folder on this machine.")
        if isinstance(trigger := timetable.trigger_of(self.entry), timetable.Once) and trigger.time < time.time():
            warnings.append("its time has passed.")
        if isinstance(trigger, timetable.OnGitHub) and (event := trigger.event.partition(".")[0]) not in GITHUB_EVENTS:
            warnings.append(
                f"Barry knows of no GitHub event `{event}`, so it may never fire.{suggest(event, GITHUB_EVENTS)}"
            )
        return [f"{self._origin}: schedule `{self._name}`: {warning}" for warning in warnings]

    @property
    def _origin(self) -> str:
        entry = self.entry
        named = entry.action if isinstance(entry.action, str) else ""
        return origin_of(self._name) or origin_of(named) or str(self.bag.folder / "bag.yaml")
