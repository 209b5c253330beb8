"""`identities.identities`: the only writer of identity files and of the registry. It makes one change at a time."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from barry.actors.base import HomeActor, with_library
from barry.actors.runtime.actor import RequestHandler, handles
from barry.catalog import changes
from barry.catalog.allowances import allowances_in, change_allowances
from barry.catalog.choice import choose_identity
from barry.catalog.descriptions import describe_bag, describe_identities, describe_identity
from barry.catalog.library import Library
from barry.catalog.owner import audit_changes
from barry.catalog.trust import change_trust
from barry.protocol import identities as messages
from barry.protocol.messages import Refusal, Reply, Request, Sender


def _bag_changed_by(request: object, reply: object) -> str | None:
    match request:
        case messages.InstallBag() if isinstance(reply, messages.BagInfo):
            return reply.name
        case messages.UninstallBag(name):
            return name
        case messages.EditIdentity(edit=messages.AddEntry("bags") | messages.RemoveEntry("bags") as edit):
            return edit.name
    return None


def _change_of_policy(request: object, reply: object) -> str | None:
    match request:
        case messages.EditIdentity(name, messages.AddEntry("bounds" | "bags" as key, entry)):
            return f"{name}: {entry} is added to {key}"
        case messages.EditIdentity(name, messages.RemoveEntry("bounds" | "bags" as key, entry)):
            return f"{name}: {entry} is removed from {key}"
        case messages.InstallBag(source=messages.GitSource(commit=commit)) if isinstance(reply, messages.BagInfo):
            return f"the bag {reply.name} is at {commit}"
    return None


def _handler(kind: type[Request[Reply]], work: Callable[[Library, Any], Reply]) -> RequestHandler[Reply]:
    async def handler(self: HomeActor, request: Request[Reply], sender: Sender) -> Reply:
        reply = await with_library(self.home, lambda library: work(library, request))
        if change := _change_of_policy(request, reply):
            identity = reply.name if isinstance(reply, messages.IdentityInfo) else ""
            audit_changes(self.home, "", "policy", {change: "The owner made this change."}, identity)
        if bag := _bag_changed_by(request, reply):
            self.router.publish(messages.BagChanged(str(bag)))
        return reply

    return handles(kind)(handler)


class Identities(HomeActor):
    address = messages.ADDRESS

    async def start(self) -> None:
        with suppress(Refusal):  # each request that needs a damaged file names it, and the next start tries again
            await with_library(self.home, changes.migrate_home)

    choose_identity = _handler(
        messages.ChooseIdentity, lambda library, it: choose_identity(library, it.name, Path(it.workspace))
    )
    show = _handler(messages.ShowIdentity, lambda library, it: describe_identity(library, library.identity(it.name)))
    list_identities = _handler(messages.ListIdentities, lambda library, _: describe_identities(library))
    list_bags = _handler(
        messages.ListBags, lambda library, _: [describe_bag(library, *bag) for bag in library.bag_folders.items()]
    )
    list_allowances = _handler(
        messages.ListAllowances,
        lambda library, it: allowances_in(library, it.workspace) if it.workspace else library.registry.allowances,
    )
    allow = _handler(messages.ChangeAllowances, change_allowances)
    trust = _handler(messages.ChangeTrust, change_trust)
    confirm = _handler(messages.ConfirmChoice, changes.confirm_choice)
    create = _handler(messages.CreateIdentity, changes.create_identity)
    add = _handler(messages.AddIdentity, changes.add_identity)
    delete = _handler(messages.DeleteIdentity, changes.delete_identity)
    use = _handler(messages.UseIdentity, changes.use_identity)
    edit = _handler(messages.EditIdentity, changes.edit_identity)
    install = _handler(messages.InstallBag, changes.install_bag)
    uninstall = _handler(messages.UninstallBag, changes.uninstall_bag)
