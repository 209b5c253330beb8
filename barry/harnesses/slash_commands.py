"""Actions as entries of a harness's `/` menu. Each only asks for `begin_action`, so its run is like any other."""

import json
from pathlib import Path
from typing import NamedTuple

from barry.harnesses.adapter import LaunchContext
from barry.policy.decide import is_listed
from barry.policy.tools import BEGIN_ACTION


class MenuCommand(NamedTuple):
    name: str
    description: str
    hint: str | None
    template: str
    """It holds no free text from a manifest, since some harnesses run what a template quotes."""

    def markdown(self) -> str:
        """Without `name`, Claude Code would know it only as `/barry:name`."""
        keys = {"name": self.name, "description": self.description, "argument-hint": self.hint}
        front = "".join(f"{key}: {json.dumps(value, ensure_ascii=False)}\n" for key, value in keys.items() if value)
        return f"---\n{front}---\n{self.template}\n"


def slash_commands(request: LaunchContext) -> list[MenuCommand]:
    if not (request.gated and is_listed(request.compiled, BEGIN_ACTION)):
        return []
    return [
        MenuCommand(
            action.name.replace(":", "-").replace("/", "-"),
            " ".join(command.description.split()),
            command.hint,
            f'Call Barry\'s begin_action tool with the name "{action.name}", and do as its answer says. '
            "Take its inputs from any words below; find_actions shows which inputs it has.\n\n$ARGUMENTS",
        )
        for action in request.compiled.policy.actions
        if (command := action.slash_command)
    ]


def command_files(request: LaunchContext, folder: Path) -> dict[Path, str | Path]:
    return {folder / f"{command.name}.md": command.markdown() for command in slash_commands(request)}
