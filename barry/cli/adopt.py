"""`adopt`: makes the harnesses' own commands go through Barry."""

import json
import shutil

import asyncclick as click

from barry.catalog import adoption
from barry.cli.shared.output import echo, notice
from barry.harnesses.registry import adapter_for
from barry.home import Home
from barry.lifecycle.daemon import refuse_in_a_session
from barry.manifests.harnesses import BUILT_IN
from barry.wording import listed


@click.command()
@click.option("--remove", is_flag=True, help="Undo it.")
def adopt(remove: bool) -> None:
    """Make `claude`, `codex`, `opencode` and `pi` go through Barry.

    It writes a command for each that is installed, in a folder of Barry's own that no harness's update touches, and
    adds one line to your shells' start-up files to put that folder first on the PATH.

    \b
      barry adopt
    """
    refuse_in_a_session("adopt the harnesses' commands")
    home = Home.from_environment()
    if remove:
        changed = adoption.remove(home)
        notice(
            f"Removed Barry's commands, and its line from {listed(map(str, changed))}."
            if changed
            else "Removed Barry's commands."
        )
        notice(f"Take `{adoption.EDITOR_SETTING}` out of your editor's settings, if you added it.")
        return
    adapters = (adapter_for(id) for id in BUILT_IN)
    programs = [adapter.program for adapter in adapters if adapter.wrapping and shutil.which(adapter.program)]
    changed = adoption.install(home, programs)
    if programs:
        notice(f"In a new shell, {listed(programs)} will go through Barry, by a line in {listed(map(str, changed))}.")
    else:
        notice("No harness is on your PATH. Run this again once you have installed one.")
    notice("For Claude Code in VS Code, add this to the editor's settings:")
    echo(json.dumps({adoption.EDITOR_SETTING: str(adoption.wrapper_in(home))}, ensure_ascii=False)[1:-1])
