"""The root command, and the one place where an exception becomes a message and an exit status."""

import gc
import importlib
import io
import keyword
import os
import pkgutil
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import asyncclick as click
import trio

from barry.cli.shared import options
from barry.cli.shared.output import FAILED, notice
from barry.home import ADOPTED_WRAPPER
from barry.protocol.messages import Refusal, first_error
from barry.wording import suggest

if TYPE_CHECKING:
    from asyncclick.shell_completion import CompletionItem

# The sections of `barry --help` and of docs/commands.md. A new command needs its name here.
GROUPS = {
    "Daily work": (
        "session",
        "diff",
        "undo",
        "checkpoints",
        "approve",
        "audit",
        "policy",
        "exec",
        "use",
        "whoami",
        "console",
        "status",
    ),
    "Get started": ("init", "demo", "import", "adopt", "setup"),
    "Choose what agents may do": ("identity", "bound", "trust", "allow", "trait", "alias"),
    "Add tools and rules": ("install", "uninstall", "pack", "unpack", "bag", "new"),
    "Automate work": ("action", "schedule", "report", "worker"),
    "Store credentials": ("secret", "vault"),
    "Connect other tools and devices": ("wrap", "mcp", "track", "device", "token"),
    "Maintain Barry": ("doctor", "up", "down", "service", "upgrade", "store", "db"),
}
_COMMANDS = [name for names in GROUPS.values() for name in names]
_INTERRUPTED = 130


def _load(name: str) -> click.Command:
    """Imports a command only when it is needed, since importing all of them would slow every start."""
    python_name = f"{name}_" if keyword.iskeyword(name) else name
    command: click.Command = pkgutil.resolve_name(f"barry.cli.{python_name}:{python_name}")
    return command


class Root(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _COMMANDS:
            return _load(cmd_name)
        if ctx.resilient_parsing:
            return None
        raise click.UsageError(f"there is no command `{cmd_name}`.{suggest(cmd_name, _COMMANDS)}", ctx)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for heading, names in GROUPS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), _load(name).get_short_help_str(limit=100)) for name in names])

    async def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if self._starts_a_session(ctx, args):
            args = ["session", "start", *args]
        return await super().parse_args(ctx, args)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem[str]"]:
        items = super().shell_complete(ctx, incomplete)
        if incomplete.startswith("-"):
            items += pkgutil.resolve_name("barry.cli.session:start").shell_complete(ctx, incomplete)
        return list({item.value: item for item in items}.values())

    def _starts_a_session(self, ctx: click.Context, args: list[str]) -> bool:
        """Whether the line means `session start`: it neither names a command nor asks for help or the version."""
        flags = {flag: it for it in self.get_params(ctx) if isinstance(it, click.Option) for flag in it.opts}
        words = iter(args)
        for word in words:
            if not (option := flags.get(word.partition("=")[0])):
                return word.startswith("-")
            if option.is_eager:
                return False
            if not option.is_flag and "=" not in word:
                next(words, None)
        return not ctx.resilient_parsing  # on a line that is being completed, a command may yet follow


@click.group(cls=Root, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@options.selection
@options.as_json
@click.version_option(package_name="barry-agent", message="barry %(version)s")
def barry() -> None:
    """One identity and one enforced policy for your coding agents.

    With no command, `barry` starts a session, and takes the options of `barry session start`.

    \b
      barry init
      barry --bound readonly
    """


def main() -> None:
    status = run()
    gc.freeze()  # collecting the imported modules at exit would add a fifth to a quick command's time
    sys.exit(status)


def run() -> int:
    """Runs the command in `sys.argv`, and returns its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if "_BARRY_COMPLETE" in os.environ:
        importlib.import_module("barry.cli.shared.completion")  # importing it registers Barry's completion for bash
    _leave_out_adopted_commands()
    try:
        with _raising_on_ctrl_c():
            status = trio.run(lambda: barry.main(prog_name="barry", standalone_mode=False))
        sys.stdout.flush()
    except (Exception, BaseExceptionGroup, KeyboardInterrupt) as error:
        if os.environ.get("BARRY_DEBUG"):
            raise
        status = _report(first_error(error))
    return int(status or 0)


@contextmanager
def _raising_on_ctrl_c() -> Iterator[None]:
    """Outside this block Ctrl-C ends the process at once. A background job, which ignores it, goes on ignoring it."""
    if (earlier := signal.getsignal(signal.SIGINT)) == signal.SIG_DFL:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.unraisablehook = _on_unraisable
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, earlier)


def _on_unraisable(unraisable: "sys.UnraisableHookArgs") -> None:
    """Python would print a Ctrl-C that lands in a finaliser, and drop it. Pressing it again works."""
    if unraisable.exc_type is not KeyboardInterrupt:
        sys.__unraisablehook__(unraisable)


def _was_interrupted(error: BaseException | None) -> bool:
    """An import may turn a Ctrl-C into an error of another kind."""
    return error is not None and (isinstance(error, KeyboardInterrupt) or _was_interrupted(error.__cause__))


def _leave_out_adopted_commands() -> None:
    """So that Barry, and all that it starts, finds each harness's real program."""
    folders = os.environ.get("PATH", os.defpath).split(os.pathsep)
    if own := [it for it in folders if it.endswith("/bin") and os.path.exists(f"{it}/{ADOPTED_WRAPPER}")]:
        os.environ["PATH"] = os.pathsep.join(it for it in folders if it not in own)


def _report(error: BaseException) -> int:
    match error:
        case click.exceptions.Exit():
            return error.exit_code
        case click.Abort():
            return _INTERRUPTED
        case _ if _was_interrupted(error):
            return _INTERRUPTED
        case BrokenPipeError():
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains as it exits
        case click.exceptions.NoArgsIsHelpError():
            notice(error.format_message())
        case click.UsageError(ctx=click.Context() as context):
            notice(f"barry: {error.format_message()}\nSee `{context.command_path} --help`.")
        case Refusal() | click.ClickException():
            notice(f"barry: {error}")
        case OSError():
            notice(f"barry: {error.filename}: {error.strerror}." if error.filename else f"barry: {error}.")
        case UnicodeEncodeError():
            notice("barry: an argument or the working directory's name is not valid UTF-8.")
        case _:
            notice(f"barry: this is a fault in Barry: {error!r}. BARRY_DEBUG=1 shows where.")
    return error.exit_code if isinstance(error, click.ClickException) else FAILED
