"""Barry's instructions and skills, as text that a start-up hook gives to the model.

The `developer_instructions` setting would displace the user's own, must fit in one argument, and is ignored on a
resume. And Codex looks for skills only in the user's own folders.
"""

import hashlib
import re
from contextlib import suppress
from pathlib import Path

from barry.harnesses.adapter import LaunchContext
from barry.harnesses.codex import history
from barry.harnesses.instructions import repository_instructions, standing_guidance

_INSTRUCTION_FILES = ("AGENTS.md", "AGENTS.override.md")
_HEADING = "Standing instructions from Barry, which replace any earlier ones. Edition "
_FRONT_MATTER = re.compile(r"---\n(.*?)\n---", re.DOTALL)


def guidance(request: LaunchContext) -> str:
    compiled = request.compiled
    of_repository = repository_instructions(compiled, _INSTRUCTION_FILES) if request.sealed else ""
    skills = [_skill(name, Path(folder, "SKILL.md")) for name, folder in compiled.policy.skills.items()]
    introduction = ["When a task fits one of these skills, or the user names one, read its file and follow it."]
    text = "\n\n".join(filter(None, (standing_guidance(compiled), of_repository, *(skills and introduction), *skills)))
    return text and f"{_HEADING}{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:12]}.\n\n{text}"


def is_known(request: LaunchContext, text: str) -> bool:
    """Whether the conversation has this edition already. Without an interface each turn is a resume."""
    if request.interactive or not request.conversation:
        return False
    home = history.codex_home(request.environment, request.compiled.policy.workspace)
    latest = [b"", *history.lines_with(_HEADING, home, request.conversation)][-1]
    return text.partition("\n")[0].encode() in latest


def _skill(name: str, path: Path) -> str:
    about = None
    with suppress(OSError):
        about = _FRONT_MATTER.match(path.read_text(encoding="utf-8-sig", errors="replace"))
    return f"Skill `{name}`, in {path}\n{about[1] if about else ''}".strip()
