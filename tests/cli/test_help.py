"""Every `--help` has an example that the command line accepts, and docs/commands.md says what `--help` says."""

import shlex
from itertools import takewhile

import asyncclick as click
import pytest

from barry.cli.main import barry
from barry.cli.reference import commands, purpose_and_examples, rewritten
from tests.support.world import PROJECT

COMMANDS = {it.command_path: it.command for it in commands(click.Context(barry, info_name="barry"))}


async def reached_by(example):
    """The command that a line of shell would run. Nothing runs."""
    words = shlex.split(example.replace('"$(command -v barry)"', "barry"))
    command, arguments = barry, list(takewhile("<".__ne__, words[words.index("barry") + 1 :]))
    context = await command.make_context("barry", arguments)
    while isinstance(command, click.Group):
        name, command, arguments = await command.resolve_command(context, [*context._protected_args, *context.args])
        context = await command.make_context(name, arguments, parent=context)
    return context.command_path


@pytest.mark.parametrize("path", COMMANDS)
async def test_its_examples_parse_and_are_its_own(path):
    purpose, examples = purpose_and_examples(COMMANDS[path])
    assert purpose
    assert examples
    for example in examples:
        assert f"{await reached_by(example)} ".startswith(f"{path} ")
    assert all(option.help for option in COMMANDS[path].params if isinstance(option, click.Option))


@pytest.mark.parametrize("example", ["barry status --jsno", "barry action run", "barry new instruction a --mode never"])
async def test_a_wrong_example_would_be_noticed(example):
    with pytest.raises(click.UsageError):
        await reached_by(example)


def test_the_reference_is_current():
    page = (PROJECT / "docs/commands.md").read_text(encoding="utf-8")
    assert page == rewritten(page), "run `make docs`"
