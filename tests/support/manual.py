"""The manual's pages, and the blocks of code in them."""

import re

from tests.support.world import PROJECT

PAGES = {page.name: page for page in (PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md")))}
BLOCK = re.compile(r"(?:^`(?P<file>[^`\n]+)`:\n\n)?^```(?P<kind>[^\n]*)\n(?P<text>.*?)^```", re.MULTILINE | re.DOTALL)
_REFERENCE_PAGES = {"identity": "identities.md", "bag": "bags.md", "action": "actions.md"}


def text_of(page, section=None):
    """A whole page, or the part under one of its `##` headings."""
    text = PAGES[page].read_text()
    return text.split(f"\n## {section}\n")[1].partition("\n## ")[0] if section else text


def blocks_in(page, kind, section=None):
    return [block["text"] for block in BLOCK.finditer(text_of(page, section)) if block["kind"] == kind]


def lines_of(block):
    """The commands of an `sh` block, without their comments."""
    return [re.sub(r" +# .*", "", line) for line in block.splitlines()]


def reference_for(manifest):
    """The annotated file that shows every key of `identity.yaml`, `bag.yaml` or `action.yaml`."""
    [block] = blocks_in(_REFERENCE_PAGES[manifest], "yaml", f"{manifest}.yaml")
    return block
