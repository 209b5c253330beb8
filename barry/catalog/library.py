"""Reads a home's identities and bags. A `Library` serves one request, so it never answers from stale files."""

import functools
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from barry.catalog.definitions import Bag
from barry.catalog.registry import Registry
from barry.home import SHIPPED_BAGS, Home
from barry.manifests import bag as bag_yaml
from barry.manifests import reader
from barry.manifests.action import ActionFile
from barry.manifests.bag import BagFile
from barry.manifests.convert import convert
from barry.manifests.identity import BASE, FILE_NAMES, RESERVED, BagSettings, IdentityFile, entries
from barry.manifests.inheritance import Identity, Layer, inherit
from barry.manifests.reader import Located, ManifestError, Node, check_complete, origin_of
from barry.wording import suggest

MAX_DEPTH = 32
SHIPPED_BASE = SHIPPED_BAGS / FILE_NAMES[0]

_IF_MEANT_TO_BE_EMPTY = {
    **dict.fromkeys(FILE_NAMES, "write `{}` in it if it is meant to say nothing"),
    bag_yaml.FILE_NAME: "unpack and uninstall the bag",
}


# These caches are keyed by a file's content, so even two edits within one tick of the clock are noticed.
@functools.lru_cache(maxsize=2048)
def parse_manifest(data: bytes, path: str) -> Node:
    node = reader.parse(data, path)
    check_complete(data, node, path, advice_if_intended=_IF_MEANT_TO_BE_EMPTY.get(os.path.basename(path), "delete it"))
    return node


@functools.lru_cache(maxsize=2048)
def _identity_file(data: bytes, path: str) -> tuple[IdentityFile, dict[str, str]]:
    node = parse_manifest(data, path)
    keys = node.value if isinstance(node.value, dict) else {}
    return convert(node, IdentityFile), {str(key): key.origin for key in keys}


def _layers_of_base(files: Iterable[tuple[Path, bytes]]) -> list[Layer]:
    layers = [Layer(BASE, path, *_identity_file(data, str(path))) for path, data in files]
    if parent := layers[-1].file.inherits:
        raise ManifestError(origin_of(parent), "the base identity has no parent; remove `inherits`.")
    return layers


@functools.lru_cache(maxsize=8)
def _base_identity(files: tuple[tuple[Path, bytes], ...]) -> Identity:
    """The result is cached and shared between requests, so callers must not change it."""
    return inherit(_layers_of_base(files), None)


@functools.lru_cache(maxsize=2048)
def _action_file(data: bytes, path: str) -> ActionFile:
    return convert(parse_manifest(data, path), ActionFile)


@functools.lru_cache(maxsize=2048)
def _bag_file(data: bytes, path: str, constant_sources: tuple[tuple[str, bytes, str], ...]) -> BagFile:
    """`constant_sources` has the name, content and path of each other bag whose constants this bag uses."""
    others = {name: (content, source) for name, content, source in constant_sources}

    def manifest_of(name: Located) -> Node:
        if name not in others:
            raise _ConstantsNeeded(name)
        return parse_manifest(*others[name])

    return convert(bag_yaml.with_constants(parse_manifest(data, path), manifest_of), BagFile)


class _ConstantsNeeded(Exception):
    """The manifest uses a constant of the named bag, whose file has not been read yet."""


def files_named(name: str, folder: str | Path) -> list[Path]:
    """The paths that match `folder/*/name`, sorted. `glob` is slower when the folder is missing, as most are."""
    with suppress(OSError):
        paths = (f"{folder}/{entry}/{name}" for entry in sorted(os.listdir(folder)))
        return [Path(path) for path in paths if os.path.exists(path)]
    return []


@functools.cache
def _shipped_bags() -> dict[str, Path]:
    return {path.parent.name: path.parent for path in files_named(bag_yaml.FILE_NAME, SHIPPED_BAGS)}


def extension_names(bag_folder: Path) -> list[str]:
    return [path.parent.name for path in files_named(bag_yaml.FILE_NAME, bag_folder / "extensions")]


def identity_file_in(folder: Path) -> Path | None:
    return next((folder / name for name in FILE_NAMES if (folder / name).is_file()), None)


class IdentityLocation(NamedTuple):
    name: str
    path: Path


class Library:
    def __init__(self, home: Home, registry: Registry | None = None, drafts: Mapping[Path, bytes] = {}) -> None:
        """Passing a changed `registry`, or `drafts` of files, lets an edit be checked before it is written."""
        self.home = home
        self.registry = registry or Registry.load(home)
        self.base_overlay = home.identities / BASE / FILE_NAMES[0]
        """The user's additions to the shipped base identity."""
        self._drafts = drafts
        self._bags: dict[str, Bag] = {}

    def read(self, path: Path) -> bytes:
        if path in self._drafts:
            return self._drafts[path]
        try:
            if not path.is_file():  # opening a pipe would hang
                raise ManifestError(str(path), "there is no such file.")
            with path.open("rb", buffering=0) as file:
                return file.read(min(os.fstat(file.fileno()).st_size, reader.MAX_BYTES) + 1)
        except OSError as error:
            raise ManifestError(str(path), f"can't read it: {error.strerror}.") from None

    def node(self, path: Path) -> Node:
        return parse_manifest(self.read(path), str(path))

    # Identities

    @functools.cached_property
    def identities(self) -> list[IdentityLocation]:
        """Every identity except `base`. An identity whose file is broken takes its folder's name."""
        folders = {*self.home.identities.glob("*"), *map(Path, self.registry.identities)}
        paths = {identity_file_in(folder) for folder in folders} | set(self._drafts)
        paths -= {self.base_overlay}
        return sorted(IdentityLocation(self.scalar(it, "name") or it.parent.name, it) for it in paths if it)

    @property
    def identity_names(self) -> list[str]:
        return [BASE, *(location.name for location in self.identities)]

    @functools.cached_property
    def _paths_by_name(self) -> dict[str, list[Path]]:
        paths: dict[str, list[Path]] = {}
        for name, path in self.identities:
            paths.setdefault(name, []).append(path)
        return paths

    def sharing_id(self, identity: Identity) -> list[str]:
        """The other identities with the same `id`, as happens when a folder is copied."""
        ids = {BASE: str(self.base.id)} | {name: self.scalar(path, "id") for name, path in self.identities}
        return [name for name, id in ids.items() if id == str(identity.id) and name != identity.name]

    def scalar(self, path: Path, key: str) -> str:
        """The text of a top-level key, or nothing if the key is missing or the file can't be parsed."""
        try:
            node = bag_yaml.child(self.node(path), key)
        except ManifestError:
            return ""
        return "" if node.value is None else node.spelled

    def identity(self, name: str) -> Identity:
        return self.base if name in RESERVED else self.identity_at(self.path_of(name))

    def identity_at(self, path: Path) -> Identity:
        layers = [self._layer(path)]
        while (parent := layers[-1].file.inherits) and parent not in RESERVED:
            names = [layer.name for layer in layers]
            if parent in names:
                cycle = " → ".join([*names[names.index(parent) :], parent])
                raise ManifestError(origin_of(parent), f"inheritance forms a cycle: {cycle}.")
            if len(layers) >= MAX_DEPTH:
                raise ManifestError(origin_of(parent), f"inheritance is deeper than the limit of {MAX_DEPTH}.")
            layers.append(self._layer(self.path_of(parent)))
        return inherit([*(self._base_layers() if parent else ()), *reversed(layers)], self.base)

    @functools.cached_property
    def base(self) -> Identity:
        return _base_identity(self._base_files())

    def path_of(self, name: str) -> Path:
        """The file that edits to an identity go to."""
        if name in RESERVED:
            return self.base_overlay
        paths = self._paths_by_name.get(name, [])
        if len(paths) > 1:
            raise ManifestError(str(paths[1]), f"`{name}` is also the name in {paths[0]}; rename one.")
        if paths:
            return paths[0]
        for location in self.identities:
            self.node(location.path)  # an unparsable file may hold this identity, so its error is the better answer
        renamed = (f" {it.path} gives the name `{it.name}`." for it in self.identities if it.path.parent.name == name)
        hint = next(renamed, "") or suggest(name, self.identity_names) or " `barry identity list` shows them."
        raise ManifestError(origin_of(name), f"there is no identity `{name}`.{hint}")

    def own_bags(self, name: str) -> dict[str, Bag]:
        """The bags that an identity packs itself, without those that it inherits."""
        return self._bags_in(self._base_layers() if name in RESERVED else [self._layer(self.path_of(name))])

    def bags_of_shipped_base(self) -> dict[str, Bag]:
        """The bags of the base identity, without those that the user has packed on it."""
        return self._bags_in(self._base_layers()[:1])

    def _bags_in(self, layers: Iterable[Layer]) -> dict[str, Bag]:
        own = (entry for layer in layers for entry in entries(layer.file.bags, BagSettings()))
        return self._with_extensions({name: settings.extensions for name, settings in own})

    def _base_files(self) -> tuple[tuple[Path, bytes], ...]:
        # A broken link counts as a file, so that it gives an error and doesn't silently drop the user's bounds.
        is_on_disk = os.path.lexists(self.base_overlay) and not self.has_overlay_emptied_by_unpack()
        paths = [SHIPPED_BASE, self.base_overlay] if self.base_overlay in self._drafts or is_on_disk else [SHIPPED_BASE]
        return tuple((path, self.read(path)) for path in paths)

    def has_overlay_emptied_by_unpack(self) -> bool:
        """In a home of format 1, removing the overlay's last entry left an empty file, which is not damage."""
        if self.registry.format > 1 or not self.base_overlay.is_file():
            return False
        return reader.parse(self.read(self.base_overlay), str(self.base_overlay)).value is None

    def _base_layers(self) -> list[Layer]:
        return _layers_of_base(self._base_files())

    def _layer(self, path: Path) -> Layer:
        file, origins = _identity_file(self.read(path), str(path))
        name = file.name or path.parent.name
        for claimed in (name, *file.aliases):
            if claimed in RESERVED:
                problem = f"the name `{claimed}` belongs to Barry's base identity; choose another."
                raise ManifestError(origin_of(claimed) or str(path), problem)
        return Layer(str(name), path, file, origins)

    # Bags

    @functools.cached_property
    def bag_folders(self) -> dict[str, Path]:
        """An installed bag wins over a shipped one, so that a new release never takes over its name."""
        installed = {name: Path(folder) for name, folder in self.registry.bags.items()}
        return dict(sorted((_shipped_bags() | installed).items()))

    def bag(self, name: str) -> Bag:
        if name not in self._bags:
            self._bags[name] = self.bag_at(self._folder_of(name), name)
        return self._bags[name]

    def bag_at(self, folder: Path, name: str | None = None) -> Bag:
        file = self._bag_file(folder / bag_yaml.FILE_NAME)
        if file.tools and not (folder / file.tools).is_file():
            raise ManifestError(origin_of(file.tools), f"`tools` names `{file.tools}`, which is not in {folder}.")
        skills = [path.parent.name for path in files_named("SKILL.md", f"{folder}/skills")]
        return Bag(str(name or file.name), folder, file, tuple(skills))

    def extension(self, parent: Bag, name: str) -> Bag:
        if name not in (names := extension_names(parent.folder)):
            raise ManifestError(origin_of(name), f"`{parent.name}` has no extension `{name}`.{suggest(name, names)}")
        return self.bag_at(parent.folder / "extensions" / name, f"{parent.name}/{name}")

    def extensions(self, parent: Bag) -> list[Bag]:
        return [self.extension(parent, name) for name in extension_names(parent.folder)]

    def packed(self, identity: Identity) -> dict[str, Bag]:
        """An identity's bags, with their extensions and all that they compose."""
        return self._with_extensions({name: settings.extensions for name, settings in identity.bags.items()})

    def _with_extensions(self, packed: Mapping[str, list[str]]) -> dict[str, Bag]:
        bags = [self.bag(name) for name in packed]
        return self.with_composed([*bags, *(self.extension(bag, name) for bag in bags for name in packed[bag.name])])

    def with_composed(self, bags: Iterable[Bag]) -> dict[str, Bag]:
        """`bags`, and all the bags that they compose, at any depth."""
        all_bags: dict[str, Bag] = {}
        depths: dict[str, int] = {}  # lets the depth limit hold on every route to a bag, not only the first

        def visit(bag: Bag, trail: list[str]) -> None:
            for name in bag.file.bags:
                if name in trail:
                    cycle = " → ".join([*trail[trail.index(name) :], name])
                    raise ManifestError(origin_of(name), f"composition forms a cycle: {cycle}.")
                if len(trail) + depths.get(name, 1) > MAX_DEPTH:
                    raise ManifestError(origin_of(name), f"composition is deeper than the limit of {MAX_DEPTH}.")
                if name not in all_bags:
                    visit(self.bag(name), [*trail, name])
            all_bags[bag.name] = bag
            depths[bag.name] = 1 + max((depths[name] for name in bag.file.bags), default=0)

        for bag in bags:
            visit(bag, [bag.name])
        return all_bags

    def readable_bags(self) -> tuple[dict[str, Bag], list[str]]:
        """Every installed or shipped bag that can be read, and the errors of the others."""
        bags, errors = dict[str, Bag](), []
        for name in self.bag_folders:
            try:
                bags |= self.with_composed([self.bag(name)])
            except ManifestError as error:
                errors.append(str(error))
        return bags, errors

    def required_by(self, bags: Mapping[str, Bag]) -> dict[str, Bag]:
        """The bags that `bags` list under `requires`, and that are not among `bags`."""
        return {name: self.bag(name) for bag in bags.values() for name in bag.file.requires if name not in bags}

    def _folder_of(self, name: str) -> Path:
        if name not in self.bag_folders:
            hint = suggest(name, self.bag_folders)
            problem = f"no bag named `{name}` is installed. `barry install PATH` installs one.{hint}"
            raise ManifestError(origin_of(name), problem)
        return self.bag_folders[name]

    def _bag_file(self, path: Path) -> BagFile:
        """Reads a bag's manifest, and the manifest of each bag whose constants it uses."""
        data, constant_sources = self.read(path), list[tuple[str, bytes, str]]()
        while True:
            try:
                return _bag_file(data, str(path), tuple(constant_sources))
            except _ConstantsNeeded as needed:
                other = self._folder_of(name := needed.args[0]) / bag_yaml.FILE_NAME
                constant_sources.append((name, self.read(other), str(other)))

    def action_file(self, path: Path) -> ActionFile:
        return _action_file(self.read(path), str(path))
