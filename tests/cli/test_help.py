"""Every `--help` has an example that the command line accepts, and docs/commands.md says what `--help` says."""

import asyncclick as click
import pytest

from barry.cli.main import barry
from barry.cli.reference import commands, purpose_and_examples, rewritten
from tests.support.parsing import reached_by
from tests.support.world import PROJECT

COMMANDS = {it.command_path: it.command for it in commands(click.Context(barry, info_name="barry"))}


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
