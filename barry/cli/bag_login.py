"""`bag login`. Signing in happens here and not in the daemon, since it needs the user's browser."""

import asyncclick as click

from barry.catalog.library import Library
from barry.cli import options
from barry.cli.context import call, current_selection
from barry.cli.output import notice
from barry.cli.registering import owners_home
from barry.protocol.identities import InstallBag
from barry.protocol.messages import Refusal
from barry.protocol.resolver import Resolve
from barry.protocol.secrets import FindLogin


@click.command()
@click.argument("which", metavar="NAME", shell_complete=options.names("packed bags"))
@options.identity
async def login(which: str) -> None:
    """Sign in to a packed bag's OAuth servers, in your browser. The tokens are this identity's alone.

    \b
      barry --name work bag login docs
    """
    from mcp.client.oauth import OAuthError, authorize_in_browser  # over a second to import

    from barry.bags.remote import signed_in

    home, selection = owners_home(), await current_selection()
    bags = [bag for bag in (await call(Resolve(selection))).policy.bags if bag.namespace == which]
    if not bags:
        raise Refusal(f"`{which}` is not packed on `{selection.identity}`. `barry pack {which}` does that.")
    if not (urls := [server.url for bag in bags for server in bag.servers if server.oauth and server.url]):
        raise Refusal(f"`{which}` has no server with `oauth: true`.")
    for url in urls:
        try:
            await authorize_in_browser(signed_in(url, await call(FindLogin(selection.identity, which))))
        except OAuthError as error:
            raise Refusal(f"signing in to {url} failed: {error}") from None
        notice(f"`{selection.identity}` is signed in to {url}.")
    # So that a server that failed for want of a login is tried again at once.
    registry = Library(home).registry
    await call(InstallBag(registry.bags[which], which, registry.sources.get(which)))
