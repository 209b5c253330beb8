"""The shipped `files` bag, with no daemon."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from barry import BagTester, ToolError
from barry.home import SHIPPED_BAGS
from tests.support.world import write

PROJECT = {
    ".gitignore": "# built\n/dist\n*.log\n!kept.log\ncache/\n",
    "dist/out.py": "needle",
    "src/.gitignore": "generated.py\r\n",
    "src/app.py": "one\x0c\r\nneedle\r\nthree\r\nfour\r\n",
    "src/cache/x.py": "needle",
    "src/debug.log": "needle",
    "src/dist/kept.log": "needle",
    "src/generated.py": "needle",
    "data/image.png": "\0needle",
    "data/long.txt": "x" * 100_005 + "\nend\n",
}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project").resolve()
    for name, text in PROJECT.items():
        write(folder / name, text)
    os.mkfifo(folder / "data/pipe")
    return folder


@pytest.fixture(scope="module")
def files(workspace):
    return BagTester(SHIPPED_BAGS / "files", workspace=workspace)


ANSWERS = [
    ("grep", {"pattern": "needle$"}, "src/app.py:2:needle\nsrc/dist/kept.log:1:needle"),
    (
        "grep",
        {"pattern": "NEEDLE", "path": "src", "ignore_case": True, "names_only": True},
        "src/app.py\nsrc/dist/kept.log",
    ),
    ("grep", {"pattern": "^four", "around": 1}, "src/app.py-3-three\nsrc/app.py:4:four"),
    ("grep", {"pattern": "needle", "path": "dist"}, "dist/out.py:1:needle"),
    ("glob", {"pattern": "./src/*.py"}, "src/app.py"),
    ("glob", {"pattern": "src/*.py", "ignored": True}, "src/app.py\nsrc/generated.py"),
    (
        "read",
        {"path": "src/app.py", "offset": 2, "limit": 1, "numbered": True},
        "2\tneedle\r\n\n[2 more lines; continue at offset 3]",
    ),
]


@pytest.mark.parametrize(("tool", "arguments", "answer"), ANSWERS)
def test_answers(files, tool, arguments, answer):
    assert files.call(tool, **arguments) == answer


FAILURES = [
    ("read", {"path": "data/image.png"}, "not UTF-8 text"),
    ("read", {"path": "src"}, "is a folder"),
    ("read", {"path": "src/app.py", "offset": 9}, "only 4 lines"),
    ("write", {"path": "data/pipe", "content": ""}, "not a regular file"),
    ("edit", {"path": "src/app.py", "old_string": "needle three", "new_string": ""}, "other whitespace"),
    ("glob", {"pattern": "*", "path": "nowhere"}, "is not there"),
    ("glob", {"pattern": "/elsewhere/*"}, "starts from `path`"),
    ("grep", {"pattern": "("}, "not a valid regular expression"),
]


@pytest.mark.parametrize(("tool", "arguments", "cause"), FAILURES)
def test_failures(files, tool, arguments, cause):
    with pytest.raises(ToolError, match=cause):
        files.call(tool, **arguments)


def test_a_glob_may_be_absolute(files, workspace):
    assert files.call("glob", pattern=f"{workspace}/src/*.py") == "src/app.py"


def test_one_long_line_does_not_flood_the_agent(files):
    text = files.call("read", path="data/long.txt")
    assert text.lstrip("x") == "[6 characters of this line cut]\n\n[1 more lines; continue at offset 2]"


def test_edits_at_once_are_all_kept(files, workspace):
    words = [f"<{number}>" for number in range(40)]
    path = write(workspace / "data/edited.txt", "".join(words) + "." * 500_000)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda word: files.call("edit", path=path, old_string=word, new_string="!"), words))
    assert path.read_text().rstrip(".") == "!" * 40
