"""Which schedules are live, and as whom each runs."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from barry.actors.schedules.records import Pack
from barry.catalog.actions import Catalog
from barry.catalog.definitions import Bag, Definitions
from barry.catalog.library import Library
from barry.catalog.policies import definitions_for
from barry.catalog.renames import IdentityIndex, index_identities
from barry.catalog.schedules import Scheduled
from barry.manifests.identity import BASE
from barry.manifests.reader import ManifestError
from barry.protocol.messages import Refusal
from barry.schedules.timetable import ScheduleState


class LiveSchedules(NamedTuple):
    packs: list[Pack]
    """The earliest first."""
    bags: dict[str, Bag]
    """Those of them that could be read."""
    packer_ids: dict[str, int]
    roll: IdentityIndex

    def followed(self, standing: ScheduleState) -> ScheduleState:
        """With the present name and id of the identity that it is assigned to."""
        if not standing.assigned:
            return standing
        name = self.roll.name_now(standing.assigned, standing.assigned_id)
        return replace(standing, assigned=name, assigned_id=self.roll.ids.get(name, standing.assigned_id))

    def joining(self, new: ScheduleState, known: Iterable[ScheduleState]) -> ScheduleState:
        """A schedule added to a bag whose others have all left `base` goes where they went, to get the same bounds."""
        bag = new.timing.bag
        if next((name for packed, name in self.packs if packed == bag), None) != BASE:
            return new
        assignees = {(it.assigned, it.assigned_id) for it in known if it.timing.bag == bag}
        name, id = assignees.pop() if len(assignees) == 1 else (None, None)
        return replace(new, assigned=name, assigned_id=id)


def take_survey(library: Library, before: Sequence[Pack], packer_ids: dict[str, int]) -> LiveSchedules:
    """An identity whose files are saved half-edited keeps what it had, as does one with a new name."""
    roll = index_identities(library)
    before = [(bag, roll.name_now(name, packer_ids.get(name))) for bag, name in before]
    by_age = sorted(library.identities, key=lambda found: found.path.stat().st_mtime_ns)
    packs, bags = list[Pack](), dict[str, Bag]()
    for name in map(str, (BASE, *(found.name for found in by_age))):
        try:
            own = library.own_bags(name)
        except ManifestError:
            packs += (pack for pack in before if pack[1] == name)
        else:
            packs += ((str(bag), name) for bag in own)
            bags |= own
    now, ids = set(packs), packer_ids | roll.ids
    ordered = list(dict.fromkeys([*(pack for pack in before if pack in now), *packs]))
    return LiveSchedules(ordered, bags, {name: ids[name] for _, name in packs if name in ids}, roll)


def problems_of(library: Library, identities: dict[str, str]) -> dict[str, str]:
    """What would keep each schedule from starting, as the identity that it runs as."""
    known: dict[str, tuple[dict[str, Bag], Definitions, Catalog]] = {}
    problems = {}
    for id, identity in identities.items():
        try:
            if identity not in known:
                bags, definitions = definitions_for(library, library.identity(identity))
                known[identity] = bags, definitions, Catalog(library, bags)
            bags, definitions, catalog = known[identity]
            Scheduled.packed(catalog, bags, id, identity).check(definitions)
        except Refusal as error:
            problems[id] = str(error)
    return problems
