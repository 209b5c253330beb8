"""`console` and `device`."""

import os
import shutil
import subprocess
import sys
from typing import get_args

import asyncclick as click

from barry.cli import options
from barry.cli.context import call
from barry.cli.output import notice, say, show_json, show_table
from barry.home import Home
from barry.protocol.http import GetBaseUrl, GetOutside
from barry.protocol.messages import Scope
from barry.protocol.secrets import ListTokens, OfferCode, RevokeToken

_APP_BROWSERS = (
    *("chromium", "chromium-browser", "google-chrome", "brave-browser", "microsoft-edge"),
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
_SCOPES = get_args(Scope)


async def open_console(page: str = "", *, as_app: bool = False, opens: bool = True) -> None:
    """The code is in the fragment, which a browser sends to no server and which the page removes at once."""
    base, code = await call(GetBaseUrl()), await call(OfferCode(list(_SCOPES), for_console=True))
    url = f"{base}/console/#/{page}?code={code}"
    notice("This link signs a browser in, once, within ten minutes:")
    if options.given().json:
        show_json({"url": url})
    else:
        say(url)
    if opens:
        _launch(url, as_app=as_app)


def _launch(url: str, *, as_app: bool) -> None:
    has_screen = sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
    browser = next(filter(None, map(shutil.which, _APP_BROWSERS)), None) if as_app else None
    if as_app and not browser:
        notice("An app window needs Chrome, Chromium, Brave or Edge, so this is an ordinary tab.")
    # Apart from this terminal, which a browser would hold on to, or write in.
    command = [browser, f"--app={url}"] if browser else [sys.executable, "-I", "-m", "webbrowser", url]
    if has_screen or browser:
        silent = subprocess.DEVNULL
        subprocess.Popen(command, stdin=silent, stdout=silent, stderr=silent, start_new_session=True)


@click.command()
@click.option("--no-open", is_flag=True, help="Only print the link.")
@options.as_json
async def console(no_open: bool) -> None:
    """Open the web console: sessions, decisions, approvals, policy, runs and services.

    \b
      barry console
    """
    await open_console(opens=not (no_open or options.given().json))


@click.group()
def device() -> None:
    """Let a phone or another computer see and answer Barry.

    \b
      barry device pair phone --scope read,approve
    """


def _scopes_in(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> list[str]:
    scopes = [name.strip() for entry in given for name in entry.split(",")]
    for unknown in (name for name in scopes if name not in _SCOPES):
        raise click.BadParameter(f"`{unknown}` is not one of {', '.join(_SCOPES)}.")
    return sorted(set(scopes))


@device.command()
@click.argument("which", metavar="[NAME]", required=False)
@click.option(
    "--scope",
    "scopes",
    metavar="A,B",
    multiple=True,
    default=["read"],
    callback=_scopes_in,
    help="`read` sees all, `approve` answers waiting calls, and `steer` prompts and stops agents. By default, `read`.",
)
@options.as_json
async def pair(which: str | None, scopes: list[Scope]) -> None:
    """Print a one-time link and code, which give a device a token with these scopes.

    \b
      barry device pair phone --scope read,approve
    """
    outside = await call(GetOutside())
    base, code = outside.url if outside else await call(GetBaseUrl()), await call(OfferCode(scopes, which))
    url = f"{base}/console/#/?code={code}"
    notice(f"Within ten minutes, open this on the device, or go to {base}/console and type {code}:")
    if options.given().json:
        show_json({"url": url, "code": code, "scopes": scopes, "fingerprint": outside and outside.fingerprint})
    else:
        say(url)
    if outside:
        notice(f"If the browser warns of the certificate, check that its SHA-256 is {outside.fingerprint}.")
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
    every = await call(ListTokens(devices=True))
    if options.given().json:
        show_json(every)
    else:
        rows = [(it.name, it.scopes, it.created, it.expires) for it in every]
        show_table(("name", "scopes", "paired", "expires"), rows, if_empty="None. `barry device pair` pairs one.")


@device.command()
@click.argument("which", metavar="NAME")
async def revoke(which: str) -> None:
    """End a device's token, from its next request.

    \b
      barry device revoke phone
    """
    await call(RevokeToken(which))
    notice(f"Revoked `{which}`.")
