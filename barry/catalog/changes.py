"""Makes every change to a home's identities and bags. Each is tried on a draft, so a refusal changes nothing."""

import os
import re
import shutil
import time
import unicodedata
from contextlib import suppress
from pathlib import Path

from barry.catalog import edits
from barry.catalog.choice import confirmation_key
from barry.catalog.descriptions import describe_bag, describe_identities, describe_identity, problem_of
from barry.catalog.library import Library, identity_file_in
from barry.catalog.registry import FORMAT
from barry.catalog.rewriting import render, rewritten
from barry.home import write_atomically
from barry.manifests.bounds import NAME
from barry.manifests.convert import convert
from barry.manifests.harnesses import harness_id
from barry.manifests.identity import BASE, FILE_NAMES, RESERVED, IdentityFile
from barry.manifests.reader import ManifestError
from barry.protocol import identities as messages
from barry.protocol.identities import BagInfo, IdentityInfo
from barry.protocol.messages import Refusal
from barry.system.user_files import save
from barry.wording import listed


def name_for(title: str) -> str:
    """`B. Goode` becomes `b-goode`."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", title.casefold()) if not unicodedata.combining(c))
    if not re.fullmatch(NAME, name := "-".join(re.findall("[a-z0-9_]+", plain)).strip("_")):
        raise Refusal("an identity's name needs from 1 to 64 Latin letters or digits. `displayName` takes any text.")
    return name


def _check_unclaimed(library: Library, name: str) -> None:
    if name in RESERVED:
        raise Refusal(f"the name `{name}` belongs to Barry's base identity; choose another.")
    for other in describe_identities(library):
        if name in (other.name, *other.aliases):
            raise Refusal(f"the name `{name}` is taken by the identity in {other.path}.")


def migrate_home(library: Library) -> None:
    """Brings a home to the current format. The registry is saved last, so an interrupted migration runs again."""
    if library.has_overlay_emptied_by_unpack():
        path = library.base_overlay
        write_atomically(path, rewritten(library.read(path), str(path), lambda _: None))
    if library.registry.format < FORMAT or not library.home.registry.exists():
        library.registry.format = FORMAT
        library.registry.save(library.home)


def create_identity(library: Library, request: messages.CreateIdentity) -> IdentityInfo:
    name = name_for(request.title)
    _check_unclaimed(library, name)
    folder = Path(request.folder) if request.folder else library.home.identities / name
    if existing := identity_file_in(folder):
        raise Refusal(f"{existing} exists already. `barry identity add` registers it.")
    document = {
        "name": name,
        "displayName": request.title if request.title != name else None,
        "inherits": BASE,
        "bounds": list(request.bounds),
        "logins": list(request.logins),
        "adapters": request.harness and {harness_id(request.harness): {"default": True}},
    }
    path, data = (folder / FILE_NAMES[0], render({key: value for key, value in document.items() if value}))
    draft = Library(library.home, drafts={path: data})
    info = describe_identity(draft, draft.identity_at(path))
    if info.problem:
        raise Refusal(_without_line(info.problem, path))
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / ".env").touch(mode=0o600)
    _ignore_env_file(folder / ".gitignore")
    write_atomically(path, data)
    _register(library, folder)
    return info


def _ignore_env_file(gitignore: Path) -> None:
    lines = gitignore.read_bytes().splitlines() if gitignore.exists() else []
    if b".env" not in lines:
        with gitignore.open("ab") as file:
            file.write(b"\n.env\n" if lines else b".env\n")


def _register(library: Library, folder: Path) -> None:
    if folder.parent != library.home.identities and str(folder) not in library.registry.identities:
        library.registry.identities.append(str(folder))
        library.registry.save(library.home)


def _without_line(problem: str, path: Path) -> str:
    """Drops the file and line from a problem in a draft, since the draft was never written."""
    return re.sub(rf"^{re.escape(str(path))}:\d+: ", "", problem)


def add_identity(library: Library, request: messages.AddIdentity) -> IdentityInfo:
    folder = Path(request.folder)
    if not (path := identity_file_in(folder)):
        raise Refusal(f"{folder} holds no {FILE_NAMES[0]}. `barry identity create NAME --dir` makes one.")
    identity = library.identity_at(path)
    if all(location.path != path for location in library.identities):
        for name in (identity.name, *identity.aliases):
            _check_unclaimed(library, name)
    _register(library, folder)
    return describe_identity(library, identity)


def delete_identity(library: Library, request: messages.DeleteIdentity) -> str:
    """Returns where the identity's files are now. They are never erased, since they include the user's `.env`."""
    home, registry, name = library.home, library.registry, request.name
    if name in RESERVED:
        raise Refusal("the base identity is part of Barry, and can't be deleted.")
    folder = library.path_of(name).parent
    if children := [other.name for other in describe_identities(library) if name in other.inherits]:
        verb = "inherits" if len(children) == 1 else "inherit"
        raise Refusal(f"{listed(children)} {verb} from `{name}`; change or delete those first.")
    if folder.parent == home.identities:
        trash = home.root / "deleted"
        trash.mkdir(exist_ok=True)
        folder = Path(shutil.move(folder, trash / f"{name}-{time.time_ns()}"))
    registry.identities = [other for other in registry.identities if other != str(folder)]
    for confirmations in (registry.confirmed, registry.confirmed_secrets):
        for key in [key for key in confirmations if key.startswith(f"{name} /")]:
            del confirmations[key]
    registry.selected = None if registry.selected == name else registry.selected
    registry.save(home)
    return str(folder)


def use_identity(library: Library, request: messages.UseIdentity) -> IdentityInfo:
    identity = library.identity(request.name)
    library.registry.selected = identity.name
    library.registry.save(library.home)
    return describe_identity(library, identity)


def confirm_choice(library: Library, request: messages.ConfirmChoice) -> None:
    key = confirmation_key(request.chosen.name, Path(request.workspace))
    library.registry.confirmed.setdefault(key, []).extend(request.chosen.unconfirmed)
    library.registry.confirmed_secrets.setdefault(key, []).extend(request.chosen.unconfirmed_secrets)
    library.registry.save(library.home)


def edit_identity(library: Library, request: messages.EditIdentity) -> IdentityInfo:
    path, edit = library.path_of(request.name), request.edit
    # An edit of a damaged file would make it look whole, so `node` refuses such a file first.
    is_new = not os.path.lexists(path)
    file = IdentityFile() if is_new else convert(library.node(path), IdentityFile)
    data = b"" if is_new else library.read(path)
    harness = None
    with suppress(ManifestError):
        harness = library.identity(request.name).harness
    match edit:
        case messages.AddEntry("aliases", alias) if alias not in file.aliases:
            _check_unclaimed(library, alias)
        case messages.AddEntry("bags", bag):
            library.bag(bag.partition("/")[0])
    changed = edits.apply_edit(data, edits.Original(path, file, request.name, harness, library.bag_folders), edit)
    draft = Library(library.home, drafts={path: changed})
    try:
        info = describe_identity(draft, draft.identity(request.name))
    except ManifestError as error:
        raise Refusal(_without_line(str(error), path)) from None
    # An identity that is broken already may take more than one edit to fix.
    if info.problem and _is_usable(library, request.name):
        raise Refusal(f"this would break the identity: {_without_line(info.problem, path)}")
    for other in describe_identities(draft):
        if other.problem and other.name != info.name and _is_usable(library, other.name):
            raise Refusal(f"this would break `{other.name}`, which depends on it: {other.problem}")
    path.parent.mkdir(exist_ok=True)
    save(path, changed, new_mode=0o600)
    return info


def _is_usable(library: Library, name: str) -> bool:
    with suppress(ManifestError):
        return problem_of(library, library.identity(name)) is None
    return False


def install_bag(library: Library, request: messages.InstallBag) -> BagInfo:
    folder = Path(request.folder)
    if folder.is_file():
        raise Refusal(f"a bag is a folder with a bag.yaml, and {folder} is a file. Give {folder.parent}.")
    bag = library.bag_at(folder, request.name)
    if not re.fullmatch(NAME, bag.name):
        raise Refusal(f"`{bag.name}` can't be a bag's name; use letters, digits and dashes.")
    old_folder = library.registry.bags.get(bag.name)
    old_source, source = library.registry.sources.pop(bag.name, None), request.source
    is_update = old_source and source and (old_source.url, old_source.subfolder) == (source.url, source.subfolder)
    if old_folder and old_folder != str(folder) and Path(old_folder).exists() and not is_update:
        raise Refusal(f"a bag named `{bag.name}` is installed from {old_folder}. Uninstall it, or use `--as NAME`.")
    library.registry.bags[bag.name] = str(folder)
    library.registry.sources |= {bag.name: source} if source else {}
    draft = Library(library.home, library.registry)
    draft.required_by(draft.with_composed([bag]))  # refuses a bag that needs one that is not installed
    library.registry.save(library.home)
    return describe_bag(draft, bag.name, folder)


def uninstall_bag(library: Library, request: messages.UninstallBag) -> None:
    name = request.name
    if name not in library.registry.bags:
        raise Refusal(f"no bag named `{name}` is installed. `barry bag list` shows them; shipped ones stay.")
    bags = [describe_bag(library, *entry) for entry in library.bag_folders.items()]
    users = [identity.name for identity in describe_identities(library) if name in identity.bags]
    if users := users + [bag.name for bag in bags if name in bag.bags + bag.requires]:
        raise Refusal(f"`{name}` is in use by {listed(users)}. Unpack or uninstall those first.")
    del library.registry.bags[name]
    library.registry.sources.pop(name, None)
    library.registry.save(library.home)
