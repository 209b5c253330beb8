"""`barry console`: opens the web console in a browser."""

import os
import shutil
import subprocess
import sys
from typing import get_args

import asyncclick as click

from barry.cli.shared import options
from barry.cli.shared.context import absolute_path, call
from barry.cli.shared.output import notice, show_json_or_text
from barry.protocol.http import GetBaseUrl
from barry.protocol.messages import Scope
from barry.protocol.secrets import OfferCode, Place
from barry.system.place_variables import place_variables

_APP_BROWSERS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "brave-browser",
    "microsoft-edge",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)


async def open_console(page: str = "", *, as_app: bool = False, opens: bool = True) -> None:
    """Prints a sign-in link. Its code is in the URL's fragment, which no server is sent and which the page removes."""
    place = Place(absolute_path(options.current().cwd), place_variables())
    base, code = await call(GetBaseUrl()), await call(OfferCode(list(get_args(Scope)), for_console=True, place=place))
    url = f"{base}/console/#/{page}?code={code}"
    notice("This link signs a browser in, once, within ten minutes:")
    show_json_or_text({"url": url}, url)
    if opens:
        _open_browser(url, as_app=as_app)


def _open_browser(url: str, *, as_app: bool) -> None:
    has_screen = sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
    browser = next(filter(None, map(shutil.which, _APP_BROWSERS)), None) if as_app else None
    if as_app and not browser:
        notice("An app window needs Chrome, Chromium, Brave or Edge, so this is an ordinary tab.")
    command = [browser, f"--app={url}"] if browser else [sys.executable, "-I", "-m", "webbrowser", url]
    if has_screen or browser:
        # Detached, or the browser would keep this terminal open and write in it.
        silent = subprocess.DEVNULL
        subprocess.Popen(command, stdin=silent, stdout=silent, stderr=silent, start_new_session=True)


@click.command()
@click.option("--no-open", is_flag=True, help="Only print the link.")
@options.as_json
async def console(no_open: bool) -> None:
    """Open the web console. It shows sessions, decisions, approvals, policy, runs and services.

    \b
      barry console
    """
    await open_console(opens=not (no_open or options.current().json))
