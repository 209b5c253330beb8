"""`edit` and `write` are all or nothing, and change only a file's content."""

import os
import signal
import subprocess
import sys

import pytest

from barry import BagTester
from barry.home import SHIPPED_BAGS
from tests.support.world import eventually

OLD = "".join(f"line {number}\n" for number in range(5000))
# Each call's last word is how many characters it adds.
CALL = """
import sys
from barry import BagTester
from barry.home import SHIPPED_BAGS
files = BagTester(SHIPPED_BAGS / "files", workspace=".")
for tool, path, size in map(str.split, sys.argv[1:]):
    text = "x" * int(size)
    arguments = {"edit": {"old_string": "line 0", "new_string": text}, "write": {"content": text}}
    try:
        print(files.call(tool, **arguments.get(tool, {"pattern": "line 1$"}), path=path))
    except Exception as error:
        print(error)
"""


@pytest.fixture
def in_namespace(tmp_path):
    """Runs a script that may mount. In it, `call 'TOOL PATH SIZE'…` uses the tools without root's right to any file."""
    if sys.platform != "linux":
        pytest.skip("needs Linux, to mount in a private namespace")
    (tmp_path / "old").write_text(OLD)

    def run(script):
        start = 'set -e; call() { setpriv --bounding-set=-all --inh-caps=-all "$PYTHON" -c "$CALL" "$@"; }\n'
        command = ["unshare", *["--map-root-user"] * bool(os.geteuid()), "--mount", "bash", "-c", start + script]
        variables = os.environ | {"PYTHON": sys.executable, "CALL": CALL}
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.splitlines()

    return run


def test_a_full_disk_changes_nothing(in_namespace):
    *errors, names = in_namespace("""
        mkdir disk; mount -t tmpfs -o size=256k small disk; cd disk
        cp ../old plain; cp ../old linked; ln linked twin; cp ../old source; touch mounted; mount --bind source mounted
        cat /dev/zero > filler 2>/dev/null || true
        call {edit,write}' '{plain,linked,mounted}' 90000' 'write new/folder/file 10'
        for file in plain linked twin source; do cmp ../old $file; done
        echo $(ls -A)
    """)
    assert [error.partition(" was ")[2] for error in errors] == ["not written: No space left on device."] * 7
    assert names == "filler linked mounted plain source twin"


def test_mounts_and_permissions(in_namespace, tmp_path):
    said = in_namespace("""
        mkdir closed; for file in read-only source frozen closed/file; do cp old $file; done
        chmod 444 read-only; chmod 555 closed
        touch mounted; mount --bind source mounted; mount --bind -o ro frozen frozen
        call 'write '{read-only,frozen,closed/new,mounted,closed/file}' 3'
    """)
    causes = [line.partition("was not written: ")[2] for line in said]
    assert causes == ["Permission denied.", "Read-only file system.", "Permission denied.", "", ""]
    texts = {str(path.relative_to(tmp_path)): path.read_text() for path in tmp_path.rglob("*") if path.is_file()}
    assert texts == {"old": OLD, "read-only": OLD, "frozen": OLD, "mounted": "", "source": "xxx", "closed/file": "xxx"}


def test_a_search_names_what_it_may_not_open(in_namespace):
    said = in_namespace("mkdir shut; cp old shut; cp old hidden; chmod 0 shut hidden; call 'grep . 0'; chmod 700 shut")
    assert said == ["old:2:line 1", "[skipped shut/, hidden: permission denied]"]


def test_another_users_file_stays_theirs(in_namespace, tmp_path):
    if os.geteuid():
        pytest.skip("needs root, to give a file to another user")
    in_namespace("""
        for file in by-root by-user; do cp old $file; chown 123:456 $file; chmod 666 $file; done
        "$PYTHON" -c "$CALL" 'write by-root 3'; call 'write by-user 3'
    """)
    for path in (tmp_path / "by-root", tmp_path / "by-user"):
        assert (path.read_text(), path.stat().st_uid, path.stat().st_gid) == ("xxx", 123, 456)


@pytest.mark.parametrize("has_hard_link", [False, True])
def test_mode_links_and_attributes_are_kept(tmp_path, has_hard_link):
    files, script = BagTester(SHIPPED_BAGS / "files", workspace=tmp_path), tmp_path / "run.sh"
    script.write_text("one two")
    script.chmod(0o2751)
    (tmp_path / "symbolic").symlink_to("run.sh")
    if has_hard_link:
        os.link(script, tmp_path / "hard")
    if sys.platform == "linux":
        os.setxattr(script, "user.origin", b"here")
    names = sorted(tmp_path.iterdir())
    files.call("write", path="symbolic", content="three four five")
    files.call("edit", path="symbolic", old_string="three four ", new_string="")
    assert [(path, path.read_text()) for path in sorted(tmp_path.iterdir())] == [(path, "five") for path in names]
    assert (tmp_path / "symbolic").is_symlink()
    assert script.stat().st_mode & 0o7777 == 0o2751
    assert sys.platform != "linux" or os.getxattr(script, "user.origin") == b"here"


def test_a_new_file_gets_the_usual_mode(tmp_path):
    BagTester(SHIPPED_BAGS / "files", workspace=tmp_path).call("write", path="new", content="")
    (tmp_path / "control").touch()
    assert (tmp_path / "new").stat().st_mode == (tmp_path / "control").stat().st_mode


@pytest.mark.parametrize("has_hard_link", [False, True])
def test_a_kill_as_the_file_changes_leaves_it_whole(tmp_path, has_hard_link):
    path, size = tmp_path / "file", 60_000_000
    path.write_text(OLD)
    if has_hard_link:
        os.link(path, tmp_path / "twin")
    command = [sys.executable, "-c", CALL, f"write file {size}"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL, start_new_session=True) as tool:
        while path.stat().st_size == len(OLD):
            assert tool.poll() is None or path.stat().st_size != len(OLD)
        if tool.returncode is None:
            os.killpg(tool.pid, signal.SIGKILL)
    eventually(lambda: not any(tmp_path.glob(".barry-*")))
    assert (path.stat().st_size, path.read_bytes().count(b"x")) == (size, size)
    path.write_text("")  # pytest keeps its folders
