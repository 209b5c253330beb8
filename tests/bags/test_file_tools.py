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


IGNORED = "in .gitignore; set `ignored` to include"
ANSWERS = [
    (
        "grep",
        {"pattern": "needle$"},
        f"src/app.py:2:needle\nsrc/dist/kept.log:1:needle\n[skipped dist/, src/cache/, 2 files: {IGNORED}]\n"
        "[skipped data/image.png: binary or UTF-16]\n[skipped data/pipe: not a regular file]",
    ),
    (
        "grep",
        {"pattern": "NEEDLE", "path": "src", "ignore_case": True, "names_only": True},
        f"src/app.py\nsrc/dist/kept.log\n[skipped src/cache/, 2 files: {IGNORED}]",
    ),
    ("grep", {"pattern": "^four", "path": "src/app.py", "around": 1}, "src/app.py-3-three\nsrc/app.py:4:four"),
    ("grep", {"pattern": "needle", "path": "dist"}, "dist/out.py:1:needle"),
    ("glob", {"pattern": "./src/*.py"}, f"src/app.py\n[skipped dist/, src/cache/, 1 file: {IGNORED}]"),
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
    assert files.call("glob", pattern=f"{workspace}/src/*.py").startswith("src/app.py\n[skipped")


def test_one_long_line_does_not_flood_the_agent(files):
    text = files.call("read", path="data/long.txt")
    assert text.lstrip("x") == "[6 characters of this line cut]\n\n[1 more lines; continue at offset 2]"


def test_edits_at_once_are_all_kept(files, workspace):
    words = [f"<{number}>" for number in range(40)]
    path = write(workspace / "data/edited.txt", "".join(words) + "." * 500_000)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda word: files.call("edit", path=path, old_string=word, new_string="!"), words))
    assert path.read_text().rstrip(".") == "!" * 40


@pytest.fixture
def fresh(tmp_path):
    """The tools, in an empty workspace."""
    return BagTester(SHIPPED_BAGS / "files", workspace=tmp_path)


def test_grep_and_read_reach_the_end_of_a_file_over_10_mib(fresh, tmp_path):
    (tmp_path / "big.log").write_bytes((b"x" * 99 + b"\n") * 120_000 + b"a needle\0\nlast")
    assert fresh.call("grep", pattern="needle") == "big.log:120001:a needle\0"
    assert fresh.call("read", path="big.log", offset=120_002, numbered=True) == "120002\tlast"
    assert fresh.call("read", path="big.log", limit=1).endswith("[120001 more lines; continue at offset 2]")


@pytest.mark.parametrize("block_bytes", [4, 9, 30, 1000])
def test_lines_are_the_same_wherever_a_block_ends(fresh, tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr(fresh._module, "BLOCK_BYTES", block_bytes)
    hits = {1, 2, 9, 14, 40}
    lines = {number: f"{'hit' if number in hits else 'no'}{number}" for number in range(1, 41)}
    (tmp_path / "a").write_text("\r\n".join(lines.values()), encoding="utf-8-sig")
    near = [number for number in lines if any(abs(number - hit) <= 3 for hit in hits)]
    expected = [(":" if number in hits else "-").join(["a", str(number), lines[number]]) for number in near]
    assert fresh.call("grep", pattern=r"^hit\d+$", around=3).splitlines() == expected
    assert fresh.call("read", path="a", offset=7, limit=20).splitlines()[:20] == [*lines.values()][6:26]
    assert fresh.call("read", path="a", limit=1).startswith("hit1\r\n")


def test_grep_shows_the_match_in_a_long_line_and_says_what_it_cut(fresh, tmp_path):
    (tmp_path / "a.js").write_text("x" * 5000 + "needle" + "y" * 5000)
    shown = "x" * 1000 + "needle" + "y" * 994
    assert fresh.call("grep", pattern="needle") == f"a.js:1:[4,000 bytes cut]{shown}[4,006 bytes cut]"


def test_a_line_past_the_limit_is_named(fresh, tmp_path, monkeypatch):
    monkeypatch.setattr(fresh._module, "MOST_LINE_BYTES", 10)
    (tmp_path / "a").write_text("needle\n" + "x" * (2 << 20) + "\nneedle\n")
    assert fresh.call("grep", pattern="needle") == "a:1:needle\n[skipped a: from a line of over 64 MiB onwards]"
    with pytest.raises(ToolError, match=r"Line 2 .* over the limit"):
        fresh.call("read", path="a")


def test_a_search_names_the_folders_that_it_does_not_enter(fresh, tmp_path):
    write(tmp_path / "node_modules/a/index.js", "needle")
    (tmp_path / "linked").symlink_to("node_modules/a")
    note = "[skipped linked/, node_modules/: searched only when given as `path`]"
    assert fresh.call("grep", pattern="needle") == fresh.call("glob", pattern="*.js") == f"No matches.\n{note}"
    for folder in ("linked", "node_modules"):
        assert fresh.call("grep", pattern="needle", path=folder).endswith("/index.js:1:needle")


def test_a_search_counts_denied_files_and_does_not_name_them(tmp_path):
    write(tmp_path / ".env", "needle")
    files = BagTester(SHIPPED_BAGS / "files", workspace=tmp_path, bounds=["no-secrets"])
    assert files.call("grep", pattern="needle") == "No matches.\n[skipped 1 file: denied by this session's bounds]"


def test_read_says_when_it_replaces_bytes(fresh, tmp_path):
    (tmp_path / "a").write_text("café", encoding="latin-1")
    assert fresh.call("read", path="a") == "caf\ufffd\n[bytes that are not UTF-8 are shown as \ufffd]"


BOM = "\ufeff"
CHANGES = {
    "write keeps both": (f"{BOM}a\r\nb\r\n", "write", {"content": "c\nd\n"}, f"{BOM}c\r\nd\r\n"),
    "write doubles neither": (f"{BOM}a\r\n", "write", {"content": f"{BOM}c\r\n"}, f"{BOM}c\r\n"),
    "an exact write": (f"{BOM}a\r\n", "write", {"content": "c\n", "exact": True}, "c\n"),
    "one stray CRLF": ("a\nb\r\nc\n", "write", {"content": "c\n"}, "c\n"),
    "edit keeps both": (f"{BOM}a\r\nb", "edit", {"old_string": f"{BOM}a\nb", "new_string": "c\n"}, f"{BOM}c\r\n"),
    "edit of a last line": ("a\r\nb", "edit", {"old_string": "b", "new_string": "c\nd"}, "a\r\nc\r\nd"),
    "edit of an LF line": ("a\r\nb\n", "edit", {"old_string": "b", "new_string": "c\nd"}, "a\r\nc\nd\n"),
}


@pytest.mark.parametrize(("before", "tool", "arguments", "after"), CHANGES.values(), ids=list(CHANGES))
def test_line_endings_and_a_byte_order_mark(fresh, tmp_path, before, tool, arguments, after):
    (tmp_path / "a").write_bytes(before.encode())
    fresh.call(tool, path="a", **arguments)
    assert (tmp_path / "a").read_bytes() == after.encode()
