"""The command reference, made from the commands themselves: `python -m barry.cli.reference docs/commands.md`."""

import inspect
import sys
from collections.abc import Iterator
from pathlib import Path

import asyncclick as click

from barry.cli.main import barry

MARK = "<!-- `make docs` writes the rest of this page from the commands' own help. -->\n"


def commands(context: click.Context) -> Iterator[click.Context]:
    """This one, and all that are beneath it."""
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
    shared = {option.name: option for option in _options(root) if not option.is_eager}
    lines = ["", "## Shared options", "", "| Option | Meaning |", "|---|---|"]
    lines += [_row(*_described(option, root)) for option in shared.values()]
    lines += ["", "## Every command", "", "| Command | What it does |", "|---|---|"]
    for context in others:
        if isinstance(context.command, click.Group):
            continue
        options = _options(context)
        common = [it for it in options if it.name in shared and not it.expose_value]
        own = [" ".join(_described(it, context)) for it in options if it not in common]
        takes = [f"Takes {', '.join(f'`{it.opts[-1]}`' for it in common)}."] if common else []
        usage = " ".join([context.command_path, *context.command.collect_usage_pieces(context)])
        about = [purpose_and_examples(context.command)[0], *own, *takes]
        lines.append(_row(f"`{usage.replace(' [OPTIONS]', '')}`", "<br>".join(about)))
    return page.partition(MARK)[0] + MARK + "\n".join([*lines, ""])


def _options(context: click.Context) -> list[click.Option]:
    return [it for it in context.command.params if isinstance(it, click.Option)]


def _described(option: click.Option, context: click.Context) -> tuple[str, str]:
    flags, about = option.get_help_record(context) or ("", "")
    return f"`{flags}`", " ".join(about.split())


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


if __name__ == "__main__":
    file = Path(sys.argv[1])
    file.write_text(rewritten(file.read_text(encoding="utf-8")), encoding="utf-8")
