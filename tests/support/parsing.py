"""The command line's parser, without its commands."""

import shlex
from itertools import takewhile

import asyncclick as click

from barry.cli.main import barry


async def reached_by(example):
    """The command that a line of shell would run. Nothing runs."""
    words = shlex.split(example.replace('"$(command -v barry)"', "barry"))
    command, arguments = barry, list(takewhile("<".__ne__, words[words.index("barry") + 1 :]))
    context = await command.make_context("barry", arguments)
    while isinstance(command, click.Group) and (context._protected_args or command is barry):
        name, command, arguments = await command.resolve_command(context, [*context._protected_args, *context.args])
        context = await command.make_context(name, arguments, parent=context)
    return context.command_path
