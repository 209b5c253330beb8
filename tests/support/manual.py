"""The manual's pages, and the blocks of code in them."""

import re

from tests.support.world import PROJECT

PAGES = {page.name: page for page in (PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md")))}
BLOCK = re.compile(r"(?:^`(?P<file>[^`\n]+)`:\n\n)?^```(?P<kind>[^\n]*)\n(?P<text>.*?)^```", re.MULTILINE | re.DOTALL)


def blocks_in(page, kind):
    return [block["text"] for block in BLOCK.finditer(PAGES[page].read_text()) if block["kind"] == kind]


def lines_of(block):
    """The commands of an `sh` block, without their comments."""
    return [re.sub(r" +# .*", "", line) for line in block.splitlines()]
