"""Reads and prints secret values. A value comes from standard input, and never from the command line."""

import re
import sys

import asyncclick as click

from barry.cli.shared import options
from barry.cli.shared.output import echo, show_json
from barry.protocol.messages import Refusal
from barry.protocol.secrets import LONGEST_VALUE

TAKES_STRAY_WORDS = {"allow_extra_args": True, "ignore_unknown_options": True}


def refuse_a_value_in_arguments(name: str) -> None:
    """Refuses without quoting the value, which click's own error would do."""
    context = click.get_current_context()
    if context.args or name.startswith("-") or re.match("[A-Z][A-Z0-9_]*=.", name):
        cause = "this takes one name, and only the options in its help."
        raise click.UsageError(f"{cause} Give the value on standard input, or type it when asked.", context)


async def read_value() -> str:
    if sys.stdin.isatty():
        typed_value: str = await click.prompt("Value", hide_input=True, err=True)
        return typed_value
    data = sys.stdin.buffer.read(LONGEST_VALUE + 3)
    if len(data) > LONGEST_VALUE + 2:
        raise Refusal("the value is over the limit of 64 KiB.")
    try:
        value = data.decode("utf-8-sig").removesuffix("\n").removesuffix("\r")
    except UnicodeDecodeError:
        raise Refusal("the value is not UTF-8 text. Encode a binary one first, as with `base64`.") from None
    if not value:
        raise Refusal("no value came on standard input, so nothing was changed.")
    return value


def reveal(value: str) -> None:
    if options.current().json:
        show_json({"value": value})
    elif sys.stdout.isatty():
        echo(value)
    else:
        print(value)
