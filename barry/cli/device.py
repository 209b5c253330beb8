"""`barry device`: pairs other devices with the web console, and revokes them."""

from typing import get_args

import asyncclick as click

from barry.cli.shared import options
from barry.cli.shared.context import call
from barry.cli.shared.output import notice, show_json_or_text, show_list
from barry.home import Home
from barry.protocol.http import GetBaseUrl, GetExternalListener
from barry.protocol.messages import Scope
from barry.protocol.secrets import ListTokens, OfferCode, RevokeToken

_SCOPES = get_args(Scope)


@click.group()
def device() -> None:
    """Let a phone or another computer use the web console.

    \b
      barry device pair phone --scope read,approve
    """


def _parse_scopes(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> list[str]:
    scopes = [name.strip() for entry in values for name in entry.split(",")]
    for unknown in (name for name in scopes if name not in _SCOPES):
        raise click.BadParameter(f"`{unknown}` is not one of {', '.join(_SCOPES)}.")
    return sorted(set(scopes))


@device.command()
@click.argument("device_name", metavar="[NAME]", required=False)
@click.option(
    "--scope",
    "scopes",
    metavar="A,B",
    multiple=True,
    default=["read"],
    callback=_parse_scopes,
    help="`read` sees all, `approve` answers waiting calls, and `steer` prompts and stops agents. By default, `read`.",
)
@options.as_json
async def pair(device_name: str | None, scopes: list[Scope]) -> None:
    """Print a one-time link and code, which give a device a token with these scopes.

    \b
      barry device pair phone --scope read,approve
    """
    listener = await call(GetExternalListener())
    base, code = listener.url if listener else await call(GetBaseUrl()), await call(OfferCode(scopes, device_name))
    url = f"{base}/console/#/?code={code}"
    notice(f"Within ten minutes, open this on the device, or go to {base}/console and type {code}:")
    show_json_or_text(
        {"url": url, "code": code, "scopes": scopes, "fingerprint": listener and listener.fingerprint}, url
    )
    if listener:
        notice(f"If the browser warns of the certificate, check that its SHA-256 is {listener.fingerprint}.")
    else:
        settings = Home.from_environment().settings
        notice(f"Barry listens only on loopback. For another machine, set `http.listen` in {settings}.")


@device.command("list")
@options.as_json
async def list_devices() -> None:
    """List the paired devices, and the browsers that are signed in.

    \b
      barry device list
    """
    devices = await call(ListTokens(devices=True))
    rows = [(it.name, it.scopes, it.created, it.expires) for it in devices]
    show_list(devices, ("name", "scopes", "paired", "expires"), rows, if_empty="None. `barry device pair` pairs one.")


@device.command()
@click.argument("device_name", metavar="NAME")
async def revoke(device_name: str) -> None:
    """Revoke a device's token. Its next request is refused.

    \b
      barry device revoke phone
    """
    await call(RevokeToken(device_name))
    notice(f"Revoked `{device_name}`.")
