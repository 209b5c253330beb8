"""Finds the instructions and skills that a session is given."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from barry.catalog.definitions import Bag, Definitions
from barry.catalog.library import Library
from barry.manifests.inheritance import Identity
from barry.manifests.instruction import read_instruction
from barry.manifests.reader import ManifestError, origin_of
from barry.protocol.policy import Instruction
from barry.protocol.resolver import Trait
from barry.wording import suggest


def instructions_in(library: Library, folder: Path, bag: str | None) -> dict[str, Instruction]:
    instructions: dict[str, Instruction] = {}
    for path in sorted(folder.glob("instructions/[!.]*.md")):
        # Instructions go to the model, so a link in somebody else's bag could leak one of the user's files.
        if bag and not path.resolve().is_relative_to(folder.resolve()):
            raise ManifestError(str(path), "this links to a file outside the bag; copy the text in.")
        instruction = read_instruction(library.read(path), path, bag)
        if instructions.setdefault(instruction.name, instruction) is not instruction:
            raise ManifestError(str(path), f"another instruction here is named `{instruction.name}`; rename one.")
    return instructions


def available_instructions(library: Library, identity: Identity, bags: Iterable[Bag]) -> dict[str, Instruction]:
    """Where names clash, the identity's instruction wins over an ancestor's, and an ancestor's over a bag's."""
    instructions: dict[str, Instruction] = {}
    for bag in bags:
        instructions |= instructions_in(library, bag.folder, bag.name)
    for name in (*reversed(identity.ancestors), identity.name):
        instructions |= instructions_in(library, library.path_of(name).parent, None)
    return instructions


def mounted_instructions(
    available: Mapping[str, Instruction], definitions: Definitions, selected: Sequence[Trait]
) -> tuple[Instruction, ...]:
    """An instruction that any trait names is mounted only with such a trait. Every other instruction always is."""
    reserved = {_bare(name) for trait in definitions.traits.values() for name in trait.instructions}
    requested = {look_up("instruction", name, available) for trait in selected for name in trait.instructions}
    return tuple(available[name] for name in sorted(available) if name in requested or name not in reserved)


def available_skills(bags: Iterable[Bag]) -> dict[str, str]:
    return {skill: str(bag.folder / "skills" / skill) for bag in bags for skill in bag.skills}


def mounted_skills(available: Mapping[str, str], selected: Sequence[Trait]) -> dict[str, str]:
    names = (look_up("skill", name, available) for trait in selected for name in trait.skills)
    return {name: available[name] for name in sorted(names)}


def look_up(kind: str, name: str, available: Mapping[str, object]) -> str:
    if _bare(name) not in available:
        raise ManifestError(origin_of(name), f"no packed bag has the {kind} `{name}`.{suggest(name, available)}")
    return _bare(name)


def _bare(name: str) -> str:
    return str(name.rpartition(":")[2])
