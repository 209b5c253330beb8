"""Git addresses, and ranking."""

import pytest

from barry.bags.git import parse_address
from barry.bags.search import rank
from barry.protocol.messages import Refusal

HTTPS, SCP, SSH = "https://me@a.test/team/bags.git", "git@a.test:team/bags.git", "ssh://git@a.test:2222/bags"


@pytest.mark.parametrize("url", [HTTPS, SCP, SSH, "work:team/bags.git", "file:///nowhere/bags"])
@pytest.mark.parametrize(
    ("ending", "ref", "subfolder"),
    [
        ("", None, ""),
        ("/", None, ""),
        ("@feature/x", "feature/x", ""),
        ("@v2#policy/", "v2", "policy"),
        ("#subdirectory=a/b", None, "a/b"),
        ("//a/b@v2", "v2", "a/b"),
    ],
)
def test_an_address_has_a_url_a_ref_and_a_subfolder(url, ending, ref, subfolder):
    assert parse_address(url + ending) == (url, ref, subfolder)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{SCP}@--upload-pack=x", "not a git address"),
        (f"{SCP}@", "not a git address"),
        ("https://me:hunter2@a.test/bags.git", "holds a password"),
        ("https://ghp_abc@a.test/bags.git", "holds a password"),
    ],
)
def test_a_bad_address_is_refused(text, cause):
    with pytest.raises(Refusal, match=cause):
        parse_address(text)


TOOLS = {
    "createIssue": "Open a ticket",
    "list_issues": "Show every issue",
    "issue": "One ticket",
    "ship": "Deploy a café",
}


@pytest.mark.parametrize(
    ("description", "best"),
    [
        ("creating an issue", ["createIssue"]),
        ("issue", ["issue"]),
        ("deploys", ["ship"]),
        ('cafe" AND (NEAR* -', ["ship"]),
        ("weather", []),
        ("", []),
    ],
)
def test_the_best_match_comes_first(description, best):
    assert rank(TOOLS, description, 1) == best
