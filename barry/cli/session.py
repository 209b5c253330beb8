"""`session`. Unless a session is hosted, the process that starts or resumes it is its keeper."""

import os
import uuid
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path
from typing import Any, get_args

import asyncclick as click
from msgspec.structs import replace

from barry.cli import session_records
from barry.cli.exec import run_setup
from barry.cli.shared import options, renderers
from barry.cli.shared.context import absolute_path, call, chosen_identity, daemon, identity_name, selection_for
from barry.cli.shared.output import FAILED, aligned, notice, warn
from barry.cli.trust import offer_trust
from barry.harnesses.adapter import Adapter
from barry.home import SESSION_TOKEN, Home
from barry.ipc import commands
from barry.keeper.agent import open_agent
from barry.keeper.hosted import start_hosted
from barry.launch import worktrees
from barry.launch.request import OWN_PROVIDER, LaunchRequest, SessionSpec, choose_launch, choose_renderer
from barry.lifecycle.daemon import refuse_in_a_session
from barry.protocol.messages import Refusal, Unavailable
from barry.protocol.policy import Limit, WorktreeRecipe
from barry.protocol.resolver import Mode, Resolve, Selection
from barry.protocol.sessions import (
    FindResumable,
    FindSession,
    Launch,
    ListSessions,
    ResolveSession,
    Resumable,
    SendTurn,
    Session,
)
from barry.protocol.transcript import Prompted


def latest_resumable(sessions: Iterable[Session], workspace: str) -> Session | None:
    """The session to resume if none is named: never one that an agent or a run started, or that is open elsewhere."""
    own = (it for it in sessions if it.workspace == workspace and it.mode in get_args(Mode))
    left = (it for it in own if not (it.parent or it.run) and (it.ended or it.mode == "hosted"))
    return max(left, key=lambda it: (not it.ended, it.ended or it.started), default=None)


_HARNESS_ARGUMENTS = "barry.harness_arguments"


@click.group(commands=session_records.COMMANDS)
def session() -> None:
    """Run an agent under a policy, and find, steer or resume it later.

    \b
      barry session start --bound readonly
    """


class _TakesHarnessArguments(click.Command):
    """Only what follows `--` is the harness's, so a mistyped word is an error and not a prompt."""

    async def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta[_HARNESS_ARGUMENTS] = tuple(args[end + 1 :])
        return await super().parse_args(ctx, args[:end])


def _launch_command(name: str) -> Callable[[Callable[..., Any]], click.Command]:
    """A decorator with the options that `start` and `resume` share."""
    shared = (
        options.model,
        click.option("--mode", type=click.Choice(get_args(Mode)), help="How Barry runs the harness."),
        options.publish,
        options.budget,
        click.option("--allow-unenforced", is_flag=True, help="Start even if a bound can't hold on native tools."),
        click.option("--prompt", help="The first thing to ask."),
        click.option("--ui", metavar="RENDERER", help="`btui`, `web`, `app`, `raw` or `none`, for a hosted session."),
        click.option("--no-ui", is_flag=True, help="Run the prompt, print the final answer, and exit."),
        options.selection,
        options.as_json,
        session.command(name, cls=_TakesHarnessArguments, options_metavar="[OPTIONS] [-- HARNESS ARGUMENTS]"),
    )

    def decorate(command: Any) -> Any:
        for decorator in (*reversed(shared[:-1]), shared[-1]):
            command = decorator(command)
        return command

    return decorate


@_launch_command("start")
@options.title
@click.option(
    "--edit-bag",
    metavar="NAME",
    help="Let the session change this installed bag.",
    shell_complete=options.names("installed bags"),
)
@click.option("--worktree", is_flag=True, help="Work in a fresh git worktree, on a new branch.")
@options.sandbox
@click.option("--harness", help="The agent to run, if not the identity's.", shell_complete=options.names("harnesses"))
async def start(
    edit_bag: str | None,
    title: str | None,
    worktree: bool,
    prompt: str | None,
    no_ui: bool,
    ui: str | None,
    **asked: Any,
) -> int:
    """Start a harness in this folder, with Barry's tools and under its gate.

    \b
      barry session start --bound no-secrets
      barry session start --harness codex --bound readonly --prompt 'Review the last commit' --no-ui
    """
    if worktree:  # git runs the user's hooks and filters
        commands.need_own_process()
    ui, chosen, id = _ui_flag(ui, no_ui), await chosen_identity(), str(uuid.uuid4())
    selection = selection_for(chosen.name, edit_bag=edit_bag)
    recipe = (await call(Resolve(selection))).worktree if worktree else WorktreeRecipe()
    async with _in_new_worktree(selection, id, recipe.copy) if worktree else nullcontext(selection) as selection:
        spec, renderer = await _spec_for(selection, LaunchRequest(**_with_budget(asked)), ui)
        _check_prompt(spec.launch, renderer, prompt)
        if recipe.setup and (status := await run_setup(selection, recipe.setup, spec.launch.sandbox)):
            raise Refusal(f"the worktree's setup, `{recipe.setup}`, ended with status {status}.")
        return await _run(replace(spec, id=id, why=chosen.why, title=title), renderer, prompt)


@_launch_command("resume")
@click.option("--sandbox", type=click.Choice(["auto", "require", "off"]), help="If not as it was started.")
@click.argument("which", metavar="[SESSION]", required=False)
async def resume(which: str | None, prompt: str | None, no_ui: bool, ui: str | None, **asked: Any) -> int:
    """Take up a session again, by id or title, under its selection as the files define it now.

    With no SESSION, the identity's latest in this folder. A hosted session that is still live is attached to instead.
    --traits and --bound add to what it had.

    \b
      barry session resume 'Fix the build' --prompt 'Now add a test' --no-ui
    """
    asked = _with_budget(asked)
    found = await call(FindResumable(await _latest_here() if which is None else which, options.current().name))
    if found.session.status == "running":
        return await _attach(found, _ui_flag(ui, no_ui), prompt, changed=any(asked.values()))
    spec, renderer = await _spec_to_resume(found, asked, _ui_flag(ui, no_ui))
    return await _run(spec, renderer, prompt)


@session.command("prompt")
@click.argument("text")
@options.model
@options.sandbox
@options.title
@options.selection
@options.as_json
async def prompt_through_sdk(text: str, title: str | None, **asked: Any) -> int:
    """Run one prompt through the Claude Agent SDK, whatever the identity's harness, and print the answer.

    It needs Barry's `sdk` extra. `session start --prompt TEXT --no-ui` does the same on any harness.

    \b
      barry session prompt --bound readonly 'Summarise the last five commits'
    """
    from barry.harnesses.claude_code.sdk import sdk_adapter

    adapter, chosen = sdk_adapter(), await chosen_identity()
    request = LaunchRequest("claude-code", mode="instrumented", **asked)
    spec, renderer = await _spec_for(selection_for(chosen.name), request, "none")
    return await _run(replace(spec, why=chosen.why, title=title), renderer, text, adapter)


def _with_budget(asked: dict[str, Any]) -> dict[str, Any]:
    budget = Limit(asked.pop("budget_usd"), asked.pop("budget_tokens"))
    return asked | {"budget": budget} if budget.is_set else asked


def _ui_flag(ui: str | None, no_ui: bool) -> str | None:
    if no_ui and ui:
        raise click.UsageError("give --ui or --no-ui, not both.")
    if ui and options.current().json and choose_renderer(ui, None, has_terminal=False) != "none":
        raise click.UsageError("--json prints one turn's result, so it goes with --no-ui.")
    return "none" if no_ui or options.current().json else ui


def _has_terminal() -> bool:
    return os.isatty(0) and os.isatty(1)


def _harness_arguments() -> tuple[str, ...]:
    return tuple(click.get_current_context().meta.get(_HARNESS_ARGUMENTS, ()))


def _check_prompt(launch: Launch, renderer: str, prompt: str | None) -> None:
    takes_input = launch.interactive or (launch.mode == "hosted" and renderer != "none")
    if not takes_input and not (prompt or "").strip():
        raise Refusal("a session with no interface, or no terminal, needs `--prompt`.")
    renderers.check_prompt_length(prompt or "")


async def _is_recorded(id: str) -> bool:
    try:
        return bool(await call(FindSession(id)))
    except Unavailable:
        return True
    except Refusal:
        return False


@asynccontextmanager
async def _in_new_worktree(selection: Selection, session_id: str, copy: Sequence[str]) -> AsyncIterator[Selection]:
    """The worktree is removed again if the session is refused, since no record would name it for pruning."""
    refuse_in_a_session("make a worktree")
    folder = Path((await call(Resolve(selection))).worktrees_folder)
    made = worktrees.make(folder, selection.workspace, session_id, copy)
    try:
        yield replace(selection, workspace=made.workspace, checkouts=(made.top, made.checkout))
    except* Refusal:
        if not await _is_recorded(session_id):
            worktrees.discard(made.top, made.checkout)
        raise


async def _spec_for(
    selection: Selection, request: LaunchRequest, ui: str | None, *, resumes: str | None = None
) -> tuple[SessionSpec, str]:
    """Resolves the session's policy, once for the whole launch. Returns the session's spec and its renderer."""
    granted = await call(ResolveSession(selection, resumes))
    renderer = choose_renderer(ui, granted.resolved.ui, has_terminal=_has_terminal())
    launch = choose_launch(request, granted.resolved, renderer, has_terminal=_has_terminal())
    if launch.mode == "hosted":  # its keeper inherits the user's limits, and its interface needs the terminal
        commands.need_own_process()
    if launch.interactive and launch.budget.is_set:
        raise Refusal("a harness's own interface reports no tokens, so a budget needs --no-ui or --mode hosted.")
    is_asked = _has_terminal() and renderer != "none" and launch.mode != "guest" and SESSION_TOKEN not in os.environ
    if is_asked and await offer_trust(granted.resolved.policy, launch.harness):
        granted = await call(ResolveSession(selection, resumes))
    launch = replace(launch, worktree=selection.checkouts[0] if selection.checkouts else None)
    return SessionSpec(selection=selection, granted=granted, launch=launch, arguments=_harness_arguments()), renderer


async def _latest_here() -> str:
    identity = await identity_name()
    if not (latest := latest_resumable(await call(ListSessions(identity)), absolute_path(options.current().cwd))):
        raise Refusal(f"`{identity}` has no session to resume in this folder. Name one from `barry session list`.")
    return latest.id


async def _spec_to_resume(found: Resumable, asked: dict[str, Any], ui: str | None) -> tuple[SessionSpec, str]:
    session, was, given = found.session, found.launch, options.current()
    if was.mode in ("mcp", "exec"):
        raise Refusal(f"this session is a `barry {was.mode}`, which has no conversation to resume.")
    if was.mode == "run":
        raise Refusal("this session is a process of a run, which has no conversation to resume.")
    if was.worktree and worktrees.is_pruned(was.worktree):
        raise Refusal(f"this session's worktree was pruned, and only its ignored files remain, in {was.worktree}.")
    if not os.path.isdir(session.workspace):
        raise Refusal(f"this session's workspace, {session.workspace}, is gone.")
    if given.cwd != "." and os.path.realpath(given.cwd) != session.workspace:
        raise Refusal(f"a session resumes in its own workspace, {session.workspace}.")
    if not session.conversation:
        notice("The harness reported no conversation for this session, so it starts a new one.")
    old = found.selection
    selection = replace(
        selection_for(old.identity, edit_bag=old.edit_bag),
        workspace=old.workspace,
        checkouts=old.checkouts,
        traits=tuple(dict.fromkeys((*old.traits, *given.traits))),
        default_traits=old.default_traits and not given.no_traits,
        bounds=tuple(dict.fromkeys((*old.bounds, *given.bounds))),
    )
    # `--allow-unenforced` isn't carried over: the bounds that it accepted may not be those in force now.
    mode, endpoint = (None, None) if was.mode == "tracked" else (was.mode, was.endpoint or OWN_PROVIDER)
    request = LaunchRequest(was.harness, was.model, endpoint, mode, was.sandbox, was.published, budget=was.budget)
    request = request._replace(**{name: value for name, value in asked.items() if value})
    spec, renderer = await _spec_for(selection, request, ui, resumes=session.id)
    earlier = {"id": session.id, "title": session.title, "conversation": session.conversation}
    return replace(spec, why="as it was started", resumes=True, **earlier), renderer


async def _attach(found: Resumable, ui: str | None, prompt: str | None, *, changed: bool) -> int:
    commands.need_own_process()
    id, given = found.session.id, options.current()
    if found.launch.mode != "hosted":
        raise Refusal(f"this session is still running. `barry session stop {id}` ends it.")
    if changed or given.bounds or given.traits or given.no_traits or _harness_arguments():
        raise Refusal(f"a live session keeps its policy and options. To change them, first `barry session stop {id}`.")
    renderer = choose_renderer(ui, (await call(Resolve(found.selection))).ui, has_terminal=_has_terminal())
    _check_prompt(found.launch, renderer, prompt)
    first = _turn_of(prompt)
    if first:
        await call(SendTurn(id, first.text, first.turn))
    return await renderers.attach(renderer, id, first, owns=False)


def _turn_of(prompt: str | None) -> Prompted | None:
    return Prompted(prompt, str(uuid.uuid4())) if prompt and prompt.strip() else None


async def _run(spec: SessionSpec, renderer: str, prompt: str | None, adapter: Adapter | None = None) -> int:
    _check_prompt(spec.launch, renderer, prompt)
    first = _turn_of(prompt)
    if spec.launch.mode == "hosted":
        hosted = await start_hosted(Home.from_environment(), spec, first, stays_open=renderer != "none")
        warn(hosted.warnings)
        notice(aligned(hosted.summary))
        return await renderers.attach(renderer, spec.id, first, owns=True)
    async with open_agent(await daemon(), spec, notice, adapter) as agent:
        plan = await agent.plan(first.text if first else None)
        warn(agent.keeper.resolved.warnings)
        notice(aligned(agent.summary(plan)))
        if spec.launch.interactive:
            await agent.run_in_terminal(plan)
            return 0 if agent.keeper.outcome.status == "succeeded" else FAILED
        assert first
        ended = await agent.take_turn(first, plan)
    return await renderers.show_result(spec.id, spec.launch.harness, ended)
