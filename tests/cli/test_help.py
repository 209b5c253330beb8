"""Every command is in one group and has an example that parses, and docs/commands.md says what `--help` says."""

import importlib
import pkgutil
import re
import subprocess
import sys

import asyncclick as click
import pytest

from barry import cli
from barry.cli.main import GROUPS, barry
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


def test_every_command_is_in_exactly_one_group():
    modules = (importlib.import_module(f"barry.cli.{it.name}") for it in pkgutil.iter_modules(cli.__path__))
    functions = (getattr(module, module.__name__.rpartition(".")[2], None) for module in modules)
    defined = [function.name for function in functions if isinstance(function, click.Command)]
    assert sorted(name for names in GROUPS.values() for name in names) == sorted(defined)


def test_the_help_shows_each_group_and_cuts_no_summary_short():
    text = barry.get_help(click.Context(barry, info_name="barry", terminal_width=78))
    sections = text.split("\n\n")[-len(GROUPS) :]
    shown = [(it.partition(":")[0], tuple(re.findall(r"^  (\w+)", it, re.MULTILINE))) for it in sections]
    assert shown == list(GROUPS.items())
    assert not any("..." in section for section in sections)


def test_a_command_does_not_import_the_others():
    script = "import sys; from barry.cli.main import barry; barry.get_command(None, 'status'); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert [name for names in GROUPS.values() for name in names if f"barry.cli.{name}" in imported] == ["status"]
