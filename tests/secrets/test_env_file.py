import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from barry.protocol.messages import Refusal
from barry.secrets import env_file


@pytest.mark.parametrize(
    "data",
    [
        b"A=caf\xc3\xa9 ${HOME}",
        b"\xef\xbb\xbfA='caf\xc3\xa9 ${HOME}'\r\n\r\n",
        b'# note\n\nexport A = "caf\xc3\xa9 ${HOME}" # why\n',
    ],
)
def test_files_as_people_save_them(tmp_path, data):
    (tmp_path / ".env").write_bytes(data)
    assert env_file.read(tmp_path / ".env", "A") == "café ${HOME}"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'B=1\n\nA="hunter2\n', r"\.env:3 is not"),
        ("A=1".encode("utf-16"), "not UTF-8"),
        (b"#" * 2**21, "1 MiB"),
        ("B=1\n\nA=\u201chunter2\u201d".encode(), r"\.env:3 has curly quotes"),
        ("A=hunter2\u200b".encode(), "invisible"),
        ("B=1\n\ufeffA=hunter2".encode(), r"\.env:2 has .* an invisible"),
    ],
    ids=["open quote", "UTF-16", "huge", "curly quotes", "pasted from a page", "two files joined"],
)
def test_an_unreadable_file_is_explained_without_being_quoted(tmp_path, data, cause):
    (tmp_path / ".env").write_bytes(data)
    with pytest.raises(Refusal, match=cause) as raised:
        env_file.read(tmp_path / ".env", "A")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    "value",
    ['it\'s "quoted"', "two\nlines", "\u201cmeant\u200b\u201d", "back\\slash\\", "\\\\n", " # $x ", 'a\r\n"b"\\r'],
)
def test_a_written_value_comes_back_and_the_rest_stays(tmp_path, value):
    path = tmp_path / ".env"
    path.write_bytes(b"\xef\xbb\xbfA=old\r\n# mine\r\nB='kept'")
    env_file.write(path, "A", value)
    assert (env_file.read(path, "A"), env_file.read(path, "B")) == (value, "kept")
    assert "# mine" in path.read_text()
    assert "old" not in path.read_text()


def test_values_set_at_once_are_all_kept(tmp_path):
    path, keys = tmp_path / ".env", [f"KEY_{number}" for number in range(16)]
    with ThreadPoolExecutor(len(keys)) as pool:
        list(pool.map(lambda key: env_file.write(path, key, key), keys))
    assert [env_file.read(path, key) for key in keys] == keys
    assert (os.listdir(tmp_path), path.stat().st_mode & 0o777) == ([".env"], 0o600)


def test_a_file_that_a_shell_sources_keeps_its_shape(tmp_path):
    (path := tmp_path / ".env").write_text("B=1\n\nexport A=old\n")
    env_file.write(path, "A", "new")
    assert path.read_text() == "B=1\n\nexport A='new'\n"


def test_a_broken_new_value_does_not_give_way_to_the_old_one(tmp_path):
    (path := tmp_path / ".env").write_text('A=old\nB=fine\nA="new\n')
    assert env_file.read(path, "B") == "fine"
    with pytest.raises(Refusal, match=r"\.env:3 is not"):
        env_file.read(path, "A")


def test_a_value_that_could_not_be_read_back_is_not_written(tmp_path):
    (path := tmp_path / ".env").write_text("B='open\n")
    with pytest.raises(Refusal, match="quote"):
        env_file.write(path, "A", "value")
    assert path.read_text() == "B='open\n"


def test_a_pipe_is_neither_waited_on_nor_replaced(tmp_path):
    os.mkfifo(path := tmp_path / ".env")
    with pytest.raises(Refusal, match="not a regular file"):
        env_file.write(path, "A", "value")


def test_blank_lines_before_a_broken_one_cost_no_more_than_their_number(tmp_path):
    (path := tmp_path / ".env").write_text("A=1" + "\n" * 500_000 + "'broken\n")
    assert env_file.read(path, "A") == "1"


def test_a_hard_link_to_the_file_gets_the_new_value(tmp_path):
    env_file.write(path := tmp_path / ".env", "A", "old")
    os.link(path, tmp_path / "twin")
    env_file.write(path, "A", "new")
    assert (env_file.read(tmp_path / "twin", "A"), path.stat().st_mode & 0o777) == ("new", 0o600)
