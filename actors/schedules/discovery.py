"""Which schedules are live, and as whom each runs."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from barry.actors.schedules.records import Pack
from barry.catalog.actions import ActionCatalog
from barry.catalog.definitions import Bag, Definitions
from barry.catalog.library import Library
from barry.catalog.policies import definitions_for
from barry.catalog.renames import IdentityIndex, index_identities
from barry.catalog.schedules import BagSchedule
from barry.manifests.identity import BASE
from barry.manifests.reader import ManifestError
from barry.protocol.messages import Refusal
from barry.schedules.timetable import ScheduleState


class LiveSchedules(NamedTuple):
    packs: list[Pack]
    """The earliest first."""
    bags: dict[str, Bag]
    """The packed bags that could be read."""
    packer_ids: dict[str, int]
    identities: IdentityIndex

    def with_current_assignee(self, state: ScheduleState) -> ScheduleState:
        """The state, with the present name and id of the identity that the schedule is assigned to."""
        if not state.assigned:
            return state
        name = self.identities.current_name(state.assigned, state.assigned_id)
        return replace(state, assigned=name, assigned_id=self.identities.ids.get(name, state.assigned_id))

    def with_inherited_assignee(self, new: ScheduleState, known: Iterable[ScheduleState]) -> ScheduleState:
        """If a bag of `base` has all its schedules assigned to one identity, a new one joins them, for its bounds."""
        bag = new.timing.bag
        if next((name for packed, name in self.packs if packed == bag), None) != BASE:
            return new
        assignees = {(it.assigned, it.assigned_id) for it in known if it.timing.bag == bag}
        name, id = assignees.pop() if len(assignees) == 1 else (None, None)
        return replace(new, assigned=name, assigned_id=id)


def find_live_schedules(library: Library, before: Sequence[Pack], packer_ids: dict[str, int]) -> LiveSchedules:
    """An identity keeps the bags that it packed `before` if its file is now broken, or if it was renamed."""
    identities = index_identities(library)
    before = [(bag, identities.current_name(name, packer_ids.get(name))) for bag, name in before]
    by_age = sorted(library.identities, key=lambda identity: identity.path.stat().st_mtime_ns)
    packs, bags = list[Pack](), dict[str, Bag]()
    for name in map(str, (BASE, *(identity.name for identity in by_age))):
        try:
            own = library.own_bags(name)
        except ManifestError:
            packs += (pack for pack in before if pack[1] == name)
        else:
            packs += ((str(bag), name) for bag in own)
            bags |= own
    current, ids = set(packs), packer_ids | identities.ids
    ordered = list(dict.fromkeys([*(pack for pack in before if pack in current), *packs]))
    return LiveSchedules(ordered, bags, {name: ids[name] for _, name in packs if name in ids}, identities)


def problems_of(library: Library, identity_by_schedule: dict[str, str]) -> dict[str, str]:
    """What would keep each schedule from starting, as the identity that it runs as."""
    known: dict[str, tuple[dict[str, Bag], Definitions, ActionCatalog]] = {}
    problems = {}
    for id, identity in identity_by_schedule.items():
        try:
            if identity not in known:
                bags, definitions = definitions_for(library, library.identity(identity))
                known[identity] = bags, definitions, ActionCatalog(library, bags)
            bags, definitions, catalog = known[identity]
            BagSchedule.packed(catalog, bags, id, identity).check(definitions)
        except Refusal as error:
            problems[id] = str(error)
    return problems
