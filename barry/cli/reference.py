"""Writes the command reference from the commands' own help: `python -m barry.cli.reference docs/commands.md`."""

import inspect
import sys
from collections.abc import Container, Iterator
from pathlib import Path

import asyncclick as click

from barry.cli.main import GROUPS, barry

MARK = "<!-- `make docs` writes the rest of this page from the commands' own help. -->\n"


def commands(context: click.Context) -> Iterator[click.Context]:
    """The context of a command, and then those of all its subcommands."""
    yield context
    if isinstance(group := context.command, click.Group):
        for name in group.list_commands(context):
            command = group.get_command(context, name)
            assert command
            yield from commands(click.Context(command, context, name))


def purpose_and_examples(command: click.Command) -> tuple[str, list[str]]:
    purpose, _, examples = inspect.cleandoc(command.help or "").partition("\b\n")
    return " ".join(purpose.split()), [line.strip() for line in examples.splitlines()]


def rewritten(page: str) -> str:
    root, *others = commands(click.Context(barry, info_name="barry"))
    leaves = [context for context in others if not isinstance(context.command, click.Group)]
    shared = {option.name: option for option in _options(root) if not option.is_eager}
    lines = ["", "## Shared options", "", "| Option | Meaning |", "|---|---|"]
    lines += [_row(*_flags_and_help(option, root)) for option in shared.values()]
    for heading, names in GROUPS.items():
        lines += ["", f"## {heading}", "", "| Command | What it does |", "|---|---|"]
        lines += [_command_row(it, shared) for name in names for it in leaves if it.command_path.split()[1] == name]
    return page.partition(MARK)[0] + MARK + "\n".join([*lines, ""])


def _command_row(context: click.Context, shared_names: Container[str | None]) -> str:
    shared = [it for it in _options(context) if it.name in shared_names and not it.expose_value]
    lines = [purpose_and_examples(context.command)[0]]
    lines += [" ".join(_flags_and_help(it, context)) for it in _options(context) if it not in shared]
    if shared:
        lines.append(f"Takes {', '.join(f'`{it.opts[-1]}`' for it in shared)}.")
    usage = " ".join([context.command_path, *context.command.collect_usage_pieces(context)])
    return _row(f"`{usage.replace(' [OPTIONS]', '')}`", "<br>".join(lines))


def _options(context: click.Context) -> list[click.Option]:
    return [it for it in context.command.params if isinstance(it, click.Option)]


def _flags_and_help(option: click.Option, context: click.Context) -> tuple[str, str]:
    flags, text = option.get_help_record(context) or ("", "")
    return f"`{flags}`", " ".join(text.split())


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


if __name__ == "__main__":
    file = Path(sys.argv[1])
    file.write_text(rewritten(file.read_text(encoding="utf-8")), encoding="utf-8")
