"""The files that hold a decision until the audit's store does."""

import subprocess
import sys
from contextlib import closing

import pytest

from barry.protocol.audit import Record
from barry.stores import spool


def record(subject):
    return Record(1.0, "s1", "/project", "gate", "Read", subject, "allow", "", [], None)


def subjects(folder):
    return [it.subject for path in spool.segments(folder) for it in spool.read_segment(path, 0).records]


@pytest.fixture
def writer(tmp_path):
    with closing(spool.SpoolWriter(tmp_path, "gate")) as writer:
        yield writer


def test_a_record_can_be_read_as_soon_as_it_is_appended_and_reading_resumes_from_an_offset(tmp_path, writer):
    writer.append(record("two\nlines é"))
    [path] = spool.segments(tmp_path)
    first = spool.read_segment(path, 0)
    writer.append(record("next"))
    assert first.records == [record("two\nlines é")]
    assert spool.read_segment(path, first.offset).records == [record("next")]
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_segment_is_finished_once_its_writer_lets_go(tmp_path, writer):
    writer.append(record("a"))
    [path] = spool.segments(tmp_path)
    assert not spool.read_segment(path, 0).finished
    writer.close()
    assert spool.read_segment(path, 0).finished


def test_a_full_segment_is_finished_and_followed_by_a_new_one(tmp_path, writer):
    writer.append(record("x" * (4 << 20)))
    writer.append(record("next"))
    assert [spool.read_segment(path, 0).finished for path in spool.segments(tmp_path)] == [True, False]
    assert subjects(tmp_path)[1:] == ["next"]


def test_writers_with_one_name_have_a_segment_each(tmp_path, writer):
    with closing(spool.SpoolWriter(tmp_path, "gate")) as twin:
        writer.append(record("a"))
        twin.append(record("b"))
    assert (len(spool.segments(tmp_path)), sorted(subjects(tmp_path))) == (2, ["a", "b"])


def test_a_writer_whose_segment_is_deleted_starts_another(tmp_path, writer):
    writer.append(record("a"))
    spool.segments(tmp_path)[0].unlink()
    writer.append(record("b"))
    assert subjects(tmp_path) == ["b"]


def test_a_record_that_can_not_be_kept_is_an_error(tmp_path):
    with pytest.raises(FileNotFoundError):
        spool.SpoolWriter(tmp_path / "gone", "gate").append(record("a"))


def test_a_line_is_not_read_until_it_is_whole(tmp_path, writer):
    writer.append(record("a"))
    [path] = spool.segments(tmp_path)
    line = path.read_bytes()
    for length in range(len(line)):
        path.write_bytes(line + line[:length])
        assert spool.read_segment(path, 0) == ([record("a")], len(line), False)


def test_a_damaged_line_is_reported_and_costs_no_other(tmp_path, writer, caplog):
    writer.append(record("a"))
    [path] = spool.segments(tmp_path)
    with path.open("ab") as file:
        file.write(b'\0\0\0\n{"time": "\xff"}\n')
    writer.append(record("b"))
    assert subjects(tmp_path) == ["a", "b"]
    assert caplog.text.count("skipped an unreadable line") == 2


def test_a_write_cut_short_is_an_error_and_does_not_spoil_the_next(tmp_path):
    script = """
import pathlib, resource, sys
from barry.stores.spool import SpoolWriter
from barry.protocol.audit import Record

resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
writer = SpoolWriter(pathlib.Path(sys.argv[1]), "gate")
for subject in "before", "x" * 1000, "after":
    try:
        writer.append(Record(1.0, "s1", "/project", "gate", "Read", subject, "allow", "", [], None))
    except OSError as error:
        print(error)
"""
    output = subprocess.check_output([sys.executable, "-B", "-c", script, tmp_path], text=True)
    assert (output, subjects(tmp_path)) == ("the disk is full\n", ["before", "after"])
