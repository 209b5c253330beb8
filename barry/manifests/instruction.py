"""An instruction: a Markdown file, with YAML front matter."""

import re
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from barry.manifests.convert import Section, convert, matching
from barry.manifests.reader import MAX_BYTES, ManifestError, parse
from barry.protocol.policy import Instruction

KEBAB_CASE = "[a-z0-9]+(-[a-z0-9]+)*"
_FRONT_MATTER = re.compile(r"(\s*---[ \t]*\n(?:.*?\n)??)---[ \t]*(?:\n|\Z)", re.DOTALL)


class FrontMatter(Section):
    name: Annotated[str, matching(KEBAB_CASE, "lower-case words joined by dashes")] | None = None
    description: Annotated[str, Meta(max_length=1024)] = ""
    mode: Literal["always", "on-demand"] = "on-demand"


def _text_of(data: bytes, path: Path) -> str:
    if len(data) > MAX_BYTES:
        raise ManifestError(str(path), "the file is over the limit of 1 MiB for an instruction or a prompt.")
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError:
        raise ManifestError(str(path), "this is not UTF-8 text; save it as that.") from None


def without_front_matter(data: bytes, path: Path) -> str:
    match = _FRONT_MATTER.match(text := _text_of(data, path))
    return text[match.end() if match else 0 :].strip()


def read_instruction(data: bytes, path: Path, bag: str | None) -> Instruction:
    text = _text_of(data, path)
    match = _FRONT_MATTER.match(text)
    if not match and text.lstrip().startswith("---"):
        raise ManifestError(f"{path}:1", "the front matter never ends; close it with a line of `---`.")
    header = convert(parse(match[1].encode() if match else b"", str(path)), FrontMatter)
    if header.mode == "on-demand" and not header.description.strip():
        problem = "give it a `description` between two lines of `---`, for the agent to choose by, or `mode: always`."
        raise ManifestError(f"{path}:1", problem)
    body = text[match.end() if match else 0 :].strip()
    return Instruction(str(header.name or path.stem), str(header.description), header.mode == "always", body, bag)
