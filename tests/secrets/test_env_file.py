import pytest

from barry.secrets import env_file
from protocol.messages import Refusal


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
    [(b'B=1\n\nA="hunter2\n', r"\.env:3 is not"), ("A=1".encode("utf-16"), "not UTF-8"), (b"#" * 2**21, "1 MiB")],
    ids=["open quote", "UTF-16", "huge"],
)
def test_an_unreadable_file_is_explained_without_being_quoted(tmp_path, data, cause):
    (tmp_path / ".env").write_bytes(data)
    with pytest.raises(Refusal, match=cause) as raised:
        env_file.read(tmp_path / ".env", "A")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("value", ['it\'s "quoted"', "two\nlines", "back\\slash\\", "\\\\n", " # $x "])
def test_a_written_value_comes_back_and_the_rest_stays(tmp_path, value):
    path = tmp_path / ".env"
    path.write_bytes(b"\xef\xbb\xbfA=old\r\n# mine\r\nB='kept'")
    env_file.write(path, "A", value)
    assert (env_file.read(path, "A"), env_file.read(path, "B")) == (value, "kept")
    assert "# mine" in path.read_text()
    assert "old" not in path.read_text()
