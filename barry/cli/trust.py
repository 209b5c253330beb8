"""`barry trust`: lets the harnesses load what a repository has for them. A first launch offers the same."""

from pathlib import Path

import asyncclick as click
from msgspec.structs import asdict

from barry.cli.shared import options
from barry.cli.shared.context import absolute_path, call, confirm, current_selection, has_terminal
from barry.cli.shared.output import notice, show_json, warn
from barry.harnesses.repository_parts import nested_instructions, repository_parts
from barry.importing.switches import configured_servers
from barry.ipc import commands
from barry.lifecycle.daemon import refuse_in_a_session
from barry.manifests.harnesses import BUILT_IN
from barry.policy.decide import is_restricted
from barry.protocol.identities import ChangeTrust, RepositoryPart
from barry.protocol.messages import Refusal
from barry.protocol.policy import Policy
from barry.protocol.resolver import Resolve
from barry.wording import first_few, listed

_COMMANDS_SHOWN, _LONGEST_COMMAND = 20, 300
_WHAT_HOLDS = "Hooks, plugins and servers are code. They run in the session, under its sandbox, watcher and proxy."


@click.command()
@click.option("--remove", is_flag=True, help="Stop trusting this repository.")
@options.identity
@options.folder
@options.as_json
async def trust(remove: bool) -> None:
    """Let the harnesses load this repository's commands, skills, settings, hooks, plugins and MCP servers.

    It lists them first. Trust covers the repository's worktrees, and lapses when a part that runs code changes. With
    no terminal it only lists, unless you give --yes.

    \b
      barry trust
      barry trust --remove
    """
    refuse_in_a_session("trust a repository")
    given, workspace = options.current(), absolute_path(options.current().cwd)
    parts = [] if remove else _parts_in(workspace)
    if remove:
        notice(f"{await call(ChangeTrust(workspace, 'remove'))} is no longer trusted, from the next session on.")
    elif not given.json or has_terminal():
        _show(parts, workspace)
    if is_answered := not remove and (given.yes or has_terminal()):
        confirm("Trust this repository?")
        notice(f"{await call(ChangeTrust(workspace, 'trust', _digests(parts)))} is trusted, from the next session on.")
    standing = (await call(Resolve(await current_selection()))).policy.trust
    if standing.state == "forbidden" and not remove:
        warn([f"nothing is loaded under {listed(standing.causes)}, which has `trust: never`."])
    if given.json:
        rows = [asdict(part) | {"runs_code": part.digest is not None} for part in parts]
        show_json({"trusted": standing.is_given, "state": standing.state, "parts": rows})
    elif not (remove or is_answered or standing.is_given):
        raise Refusal("nothing was changed, since there is no terminal to ask in. `barry trust --yes` trusts it.")


async def offer_trust(policy: Policy, harness: str) -> bool:
    """Asks once for each state of the repository's code. Returns whether the policy must be resolved again."""
    if not (is_restricted(policy) and policy.trust.state in ("unasked", "changed")) or options.current().yes:
        return False
    parts = repository_parts(policy.workspace, policy.user_home)
    # Without trust, Barry carries the rules of a settings file over itself.
    if not any(harness in part.harnesses and (part.digest or part.kind != "settings") for part in parts):
        return False
    commands.need_own_process()
    if policy.trust.causes:
        notice(f"Code has changed since you trusted this repository, in {listed(policy.trust.causes)}.")
    _show(_parts_in(policy.workspace), policy.workspace)
    is_trusted = click.confirm("Trust this repository, and load these?", err=True)
    await call(ChangeTrust(policy.workspace, "trust" if is_trusted else "decline", _digests(parts)))
    return True


def _parts_in(workspace: str) -> list[RepositoryPart]:
    return repository_parts(workspace, str(Path.home())) + nested_instructions(workspace)


def _digests(parts: list[RepositoryPart]) -> list[str]:
    return [part.digest for part in parts if part.digest]


def _show(parts: list[RepositoryPart], workspace: str) -> None:
    notice("This repository has:" if parts else "This repository has nothing for a harness to load yet.")
    for part in parts:
        names = sorted(it.name for it in Path(workspace, part.path).glob("[!.]*"))
        contents = f" ({first_few(names, _COMMANDS_SHOWN)})" if names else ""
        notice(_one_line(f"  {part.path}: {part.kind}{', with code' if part.digest else ''}{contents}"))
        for command in part.commands[:_COMMANDS_SHOWN]:
            notice(_one_line(f"      {command}"))
        if (others := len(part.commands) - _COMMANDS_SHOWN) > 0:
            notice(f"      and {others:,} more")
    configured = (it for id in BUILT_IN for it in configured_servers(id, Path(workspace), lambda _: None))
    if own := sorted(
        {it.name for it in configured if it.scope != "repository" and getattr(it.config, "enabled", False)}
    ):
        notice(f"Your own MCP servers load too: {listed(own)}.")
    if any(part.digest for part in parts):
        notice(_WHAT_HOLDS)


def _one_line(text: str) -> str:
    """A repository wrote the text, and a line break in it could pass for a line of Barry's."""
    shown = text.replace("\n", "\\n")
    return shown if len(shown) <= _LONGEST_COMMAND else f"{shown[:_LONGEST_COMMAND]}… ({len(shown):,} characters)"
