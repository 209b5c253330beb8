"""`barry track`: records a session that another tool started."""

import os
import shlex
import sys

import asyncclick as click
import msgspec

from barry.cli.shared import options
from barry.cli.shared.context import call, current_selection, identity_name
from barry.cli.shared.output import echo, notice, show_json
from barry.home import SESSION
from barry.manifests.harnesses import harness_id
from barry.protocol.framing import MAX_MESSAGE
from barry.protocol.messages import Refusal
from barry.protocol.sessions import LONGEST_CONVERSATION, TrackSession
from barry.protocol.transcript import Prompted, Said, TranscriptEvent

# The events that each harness's hooks can report: a start, a prompt, an answer and an end.
_CLAUDE_EVENTS = ("SessionStart", "UserPromptSubmit", "Stop", "SessionEnd")
_HOOKS = {
    "claude-code": ("~/.claude/settings.json", _CLAUDE_EVENTS),
    "codex": ("~/.codex/hooks.json, and then trust them under /hooks in Codex", _CLAUDE_EVENTS),
    "cursor": ("~/.cursor/hooks.json", ("sessionStart", "beforeSubmitPrompt", "afterAgentResponse", "sessionEnd")),
}


class _Payload(msgspec.Struct):
    hook_event_name: str
    session_id: str | None = None
    conversation_id: str | None = None
    cwd: str | None = None
    workspace_roots: list[str] = []
    prompt: str | None = None
    last_assistant_message: str | None = None
    text: str | None = None


@click.command()
@click.argument("conversation", required=False, callback=options.at_most(LONGEST_CONVERSATION))
@click.option(
    "--harness",
    default="cursor",
    show_default=True,
    help="The tool that runs the session.",
    shell_complete=options.names("harnesses"),
)
@options.title
@click.option("--end", is_flag=True, help="Record that the session has ended.")
@click.option("--setup", is_flag=True, help="Print the hooks that make the tool report every session by itself.")
@click.option("--hook", is_flag=True, help="Read a hook's payload from standard input. The hooks use this.")
@options.selection
@options.as_json
async def track(conversation: str | None, harness: str, title: str | None, end: bool, setup: bool, hook: bool) -> None:
    """Record a session that you started in another tool. Barry enforces nothing on that session.

    CONVERSATION is the tool's own id for the session. With it, `barry session resume` can continue under a policy.

    \b
      barry track --harness cursor --title 'Fix the build'
      barry track --harness claude --setup
    """
    harness = harness_id(harness)
    if setup:
        return await _print_hooks(harness)
    if hook:
        return await _report_hook(harness)
    conversation = (conversation or "").strip() or None
    if end and not conversation:
        raise click.UsageError("--end needs the CONVERSATION. `barry session stop` takes Barry's own id or title.")
    session = await call(TrackSession(await current_selection(), harness, conversation, title, ended=end))
    if options.current().json:
        return show_json(session)
    notice("This session is only on record: no bound holds on it.")
    return echo(session.id)


async def _print_hooks(harness: str) -> None:
    if harness not in _HOOKS:
        raise Refusal(
            f"Barry knows no session hooks for `{harness}`. Give `barry track` the conversation's id instead."
        )
    settings_file, events = _HOOKS[harness]
    words = [os.path.abspath(sys.argv[0]), "--name", await identity_name(), "track", "--harness", harness, "--hook"]
    home = [f"BARRY_HOME={shlex.quote(os.environ['BARRY_HOME'])}"] if os.environ.get("BARRY_HOME") else []
    # Status 2 from a hook would block the person's prompt.
    entry = {"type": "command", "command": f"{' '.join([*home, shlex.join(words)])} || true"}
    notice(f"Barry never edits a harness's settings. Add these to {settings_file}:")
    if harness == "cursor":
        show_json({"version": 1, "hooks": {event: [entry] for event in events}})
    else:
        # Codex gives its last hook one second, unless it is asked for its limit of three.
        timeouts = {"SessionEnd": {"timeout": 3}} if harness == "codex" else {}
        show_json({"hooks": {event: [{"hooks": [entry | timeouts.get(event, {})]}] for event in events}})


async def _report_hook(harness: str) -> None:
    """Prints nothing, since a harness gives some hooks' output to its model."""
    if os.environ.get(SESSION):  # Barry started this session, so it is recorded already
        return
    try:
        payload = msgspec.json.decode(sys.stdin.buffer.read(MAX_MESSAGE).decode("utf-8-sig"), type=_Payload)
    except ValueError as error:
        raise Refusal(f"standard input is not a hook's payload: {error}.") from None
    if not (conversation := payload.conversation_id or payload.session_id):
        raise Refusal("the hook's payload names no session.")
    options.current().cwd = payload.cwd or next(iter(payload.workspace_roots), ".")
    answer = payload.last_assistant_message or payload.text
    events: tuple[TranscriptEvent, ...] = (
        (Prompted(payload.prompt),) if payload.prompt else (Said(answer),) if answer else ()
    )
    ended = payload.hook_event_name.lower() == "sessionend"
    await call(TrackSession(await current_selection(), harness, conversation, events=events, ended=ended))
