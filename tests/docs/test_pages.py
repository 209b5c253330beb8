"""The manual's links lead somewhere, and its list of the public API is the package's."""

import re

import pytest

import barry
from tests.support.manual import BLOCK, PAGES, text_of


def prose_of(page):
    return BLOCK.sub("", page.read_text())


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_in(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose_of(page)) if "://" not in link]


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_in(target))


@pytest.mark.parametrize("page", PAGES.values(), ids=list(PAGES))
def test_each_link_and_anchor_exists(page):
    assert [link for link in links_in(page) if not leads_somewhere(page, link)] == []


def test_the_readme_lists_every_page():
    readme, *others = PAGES.values()
    assert {f"docs/{page.name}" for page in others} - set(links_in(readme)) == set()


def test_the_public_api_is_as_listed():
    names, members = (
        set(re.findall(r"`(\w+)", " ".join(re.findall(r"^\| ([^|]*)", section, re.MULTILINE))))
        for section in text_of("bags.md", "The Python API").split("### Context")
    )
    assert names == set(barry.__all__)
    assert all(hasattr(barry, name) for name in names)
    assert members == {name for name in vars(barry.Context) if not name.startswith("_")}
