"""`new bag` and `new instruction`: starting points that work as they are."""

import json
import re
from pathlib import Path

import asyncclick as click

from barry.cli import options
from barry.cli.context import absolute, call, identity_name
from barry.cli.output import notice
from barry.lifecycle import refuse_in_a_session
from barry.manifests.bounds import NAME
from barry.manifests.instruction import KEBAB_CASE
from barry.wording import suggest
from protocol.identities import ListBags, ShowIdentity
from protocol.messages import Refusal

_BAG = {
    "bag.yaml": """\
name: {quoted}
description: Counts lines. Say here what yours does
tools: tools.py

bounds:
  no-logs:
    description: Log files are off limits. Ask the user for the lines that you need
    bound:
      files:
        deny: ["*.log"]
    tests:
      - {{shell: cat debug.log, expect: deny}}
      - {{read: README.md, expect: allow}}
""",
    "tools.py": '''\
from barry import ReadPath, tool


@tool(access="read")
def count_lines(path: ReadPath) -> int:
    """Count the lines of a text file."""
    return len(path.read_text().splitlines())
''',
    "test_tools.py": """\
from pathlib import Path

from barry import BagTester


def test_count_lines(tmp_path):
    (tmp_path / "poem.txt").write_text("one\\ntwo\\n")
    assert BagTester(Path(__file__).parent, workspace=tmp_path).call("count_lines", path="poem.txt") == 2
""",
}
_INSTRUCTION = """\
---
name: {quoted}
description: {description}
mode: {mode}
---

Write here what the agent should know or do.
"""


@click.group()
def new() -> None:
    """Start a bag or an instruction.

    \b
      barry new bag my-tools
    """


@new.command()
@click.argument("path", metavar="NAME")
@click.option("--dir", "folder", metavar="DIR", help="The bag's folder, if not ./NAME.")
async def bag(path: str, folder: str | None) -> None:
    """Make a bag with one tool, one bound and a test.

    \b
      barry new bag my-tools
    """
    place, name = Path(absolute(folder or path)), Path(path).name
    if not re.fullmatch(NAME, name):
        raise Refusal("a bag's name is up to 64 letters, digits, dashes, underscores and dots.")
    _write_new({place / file: text.format(quoted=_scalar(name)) for file, text in _BAG.items()})
    notice(f"Made {place}. Next: `barry install {folder or path}`, then `barry pack {name}`.")


@new.command()
@click.argument("which", metavar="NAME")
@click.option("--mode", type=click.Choice(["on-demand", "always"]), default="on-demand", show_default=True)
@click.option("--description", default="Say when the agent should read this", help="What the agent chooses by.")
@click.option("--bag", "in_bag", metavar="NAME", help="Put it in this installed bag.")
@options.identity
async def instruction(which: str, mode: str, description: str, in_bag: str | None) -> None:
    """Make an instruction: in the bag whose folder you are in, or else for the identity.

    \b
      barry new instruction release-steps --mode on-demand
    """
    if not re.fullmatch(KEBAB_CASE, which) or len(description) > 1024:
        raise Refusal("an instruction's name is lower-case words joined by dashes, and its description is short.")
    if mode == "on-demand" and not description.strip():
        raise Refusal("an on-demand instruction needs a description, for the agent to choose by.")
    if in_bag:
        editable = {info.name: info.path for info in await call(ListBags()) if not (info.shipped or info.commit)}
        if in_bag not in editable:
            raise Refusal(f"no bag named `{in_bag}` is installed from a folder.{suggest(in_bag, editable)}")
        folder = Path(editable[in_bag])
    elif Path("bag.yaml").exists() and not options.given().name:
        folder = Path.cwd()
    else:
        refuse_in_a_session("change an identity")
        folder = Path((await call(ShowIdentity(await identity_name()))).path).parent
    path = folder / "instructions" / f"{which}.md"
    _write_new({path: _INSTRUCTION.format(quoted=_scalar(which), description=_scalar(description), mode=mode)})
    notice(f"Made {path}.")


def _scalar(text: str) -> str:
    is_plain = re.fullmatch(r"\w[\w -]*", text) and text.lower() != "null"
    return text if is_plain else json.dumps(text, ensure_ascii=False)


def _write_new(files: dict[Path, str]) -> None:
    for path in filter(Path.exists, files):
        raise Refusal(f"{path} exists already, so nothing was written.")
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
