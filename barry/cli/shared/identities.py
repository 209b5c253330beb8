"""The steps that the commands which change an identity have in common."""

from barry.catalog import shims
from barry.cli.shared.context import call, identity_name
from barry.cli.shared.output import warn
from barry.protocol import identities as messages
from barry.protocol.identities import Edit, IdentityInfo
from barry.protocol.messages import Refusal


def warn_about(info: IdentityInfo) -> None:
    warn([*info.warnings, *filter(None, [info.problem])])


async def edit_identity(edit: Edit) -> IdentityInfo:
    info = await call(messages.EditIdentity(await identity_name(), edit))
    warn_about(info)
    return info


def commands_of(info: IdentityInfo) -> list[str]:
    """The names of an identity's shims. The base identity needs none, since its command is `barry`."""
    return [name for name in (info.name, *info.aliases) if name != "base"]


def write_shims(info: IdentityInfo) -> None:
    for command in commands_of(info):
        try:
            shims.write(command, info.name)
        except Refusal as error:
            warn([f"no `{command}` command was made: {error} `barry --name {info.name}` works without it."])
