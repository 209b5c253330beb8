"""`barry new`: writes a bag, an action or an instruction that works as it is, for the user to edit."""

import json
import re
from pathlib import Path

import asyncclick as click

from barry.cli.shared import options
from barry.cli.shared.context import absolute_path, call, identity_name
from barry.cli.shared.output import notice
from barry.home import Home
from barry.lifecycle.daemon import refuse_in_a_session
from barry.manifests.bounds import NAME
from barry.manifests.identity import BASE
from barry.manifests.instruction import KEBAB_CASE
from barry.protocol.identities import AddEntry, EditIdentity, IdentityInfo, InstallBag, ListBags, ShowIdentity
from barry.protocol.messages import Refusal
from barry.wording import suggest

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
_PROMPT_ACTION = {
    "action.yaml": """\
name: {quoted}
description: {description}
slash_command: true
context: none # a fresh agent can do it. `session` if it refers to the conversation
input_schema:
  type: object
  properties:
    focus:
      type: string
      x-barry-infer: Whatever changed most recently.
output_schema:
  type: string
  description: The summary, as Markdown.
prompt: |
  Summarise the state of this project in five lines, with most attention to ${{INPUT.focus}}.
"""
}
_RUN_ACTION = {
    "action.yaml": """\
name: {quoted}
description: {description}
run: run.py
input_schema:
  type: object
  properties:
    pattern: {{type: string, default: "*"}}
output_schema:
  type: object
  properties:
    files: {{type: integer}}
  required: [files]
""",
    "run.py": """\
import json
import os
import sys
from pathlib import Path

inputs = json.load(sys.stdin)
found = Path(os.environ["BARRY_WORKSPACE"]).glob(inputs["pattern"])
print(json.dumps({{"files": len(list(found))}}))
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
_bag_option = click.option(
    "--bag",
    "in_bag",
    metavar="NAME",
    help="Put it in this installed bag.",
    shell_complete=options.names("installed bags"),
)


@click.group()
def new() -> None:
    """Create a bag, an action or an instruction from a template.

    \b
      barry new bag my-tools
    """


@new.command()
@click.argument("path", metavar="NAME")
@click.option("--dir", "folder", metavar="DIR", help="The bag's folder, if not ./NAME.", type=options.PATH)
async def bag(path: str, folder: str | None) -> None:
    """Make a bag with one tool, one bound and a test.

    \b
      barry new bag my-tools
    """
    destination, name = Path(absolute_path(folder or path)), Path(path).name
    if not re.fullmatch(NAME, name):
        raise Refusal("a bag's name is up to 64 letters, digits, dashes, underscores and dots.")
    _write_new({destination / file: text.format(quoted=_yaml_scalar(name)) for file, text in _BAG.items()})
    notice(f"Made {destination}. Next: `barry install {folder or path}`, then `barry pack {name}`.")


@new.command()
@click.argument("new_name", metavar="NAME")
@click.option(
    "--mode",
    type=click.Choice(["on-demand", "always"]),
    default="on-demand",
    show_default=True,
    help="When the agent reads it.",
)
@click.option("--description", default="Say when the agent should read this", help="Tells the agent when to read it.")
@_bag_option
@options.identity
async def instruction(new_name: str, mode: str, description: str, in_bag: str | None) -> None:
    """Make an instruction: in the bag whose folder you are in, or else for the identity.

    \b
      barry new instruction release-steps --mode on-demand
    """
    if not re.fullmatch(KEBAB_CASE, new_name) or len(description) > 1024:
        raise Refusal("an instruction's name is lower-case words joined by dashes, and its description is short.")
    if mode == "on-demand" and not description.strip():
        raise Refusal("an on-demand instruction needs a description, for the agent to choose by.")
    if not (folder := await _chosen_bag(in_bag)):
        refuse_in_a_session("change an identity")
        folder = _folder_of(await call(ShowIdentity(await identity_name())))
    path = folder / "instructions" / f"{new_name}.md"
    _write_new(
        {path: _INSTRUCTION.format(quoted=_yaml_scalar(new_name), description=_yaml_scalar(description), mode=mode)}
    )
    notice(f"Made {path}.")


@new.command()
@click.argument("new_name", metavar="NAME")
@click.option("--run", "is_script", is_flag=True, help="A script that Barry runs, in place of a prompt.")
@click.option(
    "--description", default="Say what this does, and which requests it answers", help="Tells agents when to run it."
)
@_bag_option
@options.identity
async def action(new_name: str, is_script: bool, description: str, in_bag: str | None) -> None:
    """Make an action: in the bag whose folder you are in, or else in a bag of the identity's own.

    \b
      barry new action triage-report
    """
    if not re.fullmatch(KEBAB_CASE, new_name) or len(new_name) > 100 or not 0 < len(description.strip()) <= 1024:
        raise Refusal("an action's name is lower-case words joined by dashes, and its description is short.")
    folder = (await _chosen_bag(in_bag) or await _identitys_own_bag()) / "actions" / new_name
    fields = {"quoted": _yaml_scalar(new_name), "description": _yaml_scalar(description)}
    templates = _RUN_ACTION if is_script else _PROMPT_ACTION
    _write_new({folder / name: template.format(**fields) for name, template in templates.items()})
    notice(f"Made {folder / 'action.yaml'}. While its bag is packed, `barry action run {new_name}` runs it.")


async def _chosen_bag(name: str | None) -> Path | None:
    if not name:
        return Path.cwd() if Path("bag.yaml").exists() and not options.current().name else None
    editable = {info.name: info.path for info in await call(ListBags()) if not (info.shipped or info.commit)}
    if name not in editable:
        raise Refusal(f"no bag named `{name}` is installed from a folder.{suggest(name, editable)}")
    return Path(editable[name])


async def _identitys_own_bag() -> Path:
    """The folder of the identity's own bag, which is made, installed and packed on first use."""
    refuse_in_a_session("change an identity")
    identity = await call(ShowIdentity(await identity_name()))
    name, folder = f"{identity.name[:56]}-actions", _folder_of(identity) / "bag"
    if not (folder / "bag.yaml").exists():
        _write_new({folder / "bag.yaml": f"name: {name}\ndescription: The actions and schedules of {identity.name}\n"})
    installed = await call(InstallBag(str(folder), None))
    if installed.name not in identity.bags:
        await call(EditIdentity(identity.name, AddEntry("bags", installed.name)))
        notice(f"Made the bag `{installed.name}`, and packed it on `{identity.name}`.")
    return folder


def _folder_of(identity: IdentityInfo) -> Path:
    """The identity's folder. For `base` that is in the home, since its file may be the one in Barry's installation."""
    return Home.from_environment().identities / BASE if identity.name == BASE else Path(identity.path).parent


def _yaml_scalar(text: str) -> str:
    is_plain = re.fullmatch(r"\w[\w ,-]*", text) and text.lower() != "null"
    return text if is_plain else json.dumps(text, ensure_ascii=False)


def _write_new(files: dict[Path, str]) -> None:
    for path in filter(Path.exists, files):
        raise Refusal(f"{path} exists already, so nothing was written.")
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
