"""Work that is under way when the disk fills. Calls on a full disk are in test_stores.py."""

import json
import os
import sys

import pytest

from barry.keeper import journal
from barry.keeper.session import Keeper
from barry.launch.request import SessionSpec
from barry.protocol.transcript import Said, TranscriptEntry
from barry.secrets.masking import Mask
from tests.support.runs import add_script, lines_in

STEP = """
    cd "$BARRY_WORKSPACE"; echo began >> steps
    until [ -e full ]; do sleep 0.05; done
    seq 5000; touch finished
"""
SCENE = """
set -e
mount -t tmpfs -o size=4m small "$BARRY_HOME"
cp -a "$1/." "$BARRY_HOME"
run=$("$0" action run step --detach --json | grep -oE '[0-9a-f-]{36}' | head -1)
"$0" exec --sandbox off -- sh -c 'touch inside; until [ -e full ]; do sleep 0.05; done' &
until [ -e inside -a -e steps ]; do sleep 0.05; done
cat /dev/zero > "$BARRY_HOME/filler" || touch full
wait $!
timeout 10 sh -c 'until [ -e finished ]; do sleep 0.05; done'; sleep 0.5
rm "$BARRY_HOME/filler"
"$0" action logs "$run" --follow > log 2>&1
until "$0" session list --json > sessions && ! grep -q running sessions; do sleep 0.2; done
"""


def test_a_step_and_a_session_that_end_on_a_full_disk_have_still_succeeded(world):
    if sys.platform != "linux":
        pytest.skip("needs Linux, to mount a small disk in a private namespace")
    add_script(world.bag("ops"), "step", STEP)
    world.identity("bags: [ops]")
    (world.root / "small").mkdir()
    apart = [*["--map-root-user"] * bool(os.geteuid()), "--mount", "--pid", "--kill-child", "--mount-proc"]
    small = {"BARRY_HOME": str(world.root / "small")}
    world.run(*apart, "bash", "-c", SCENE, world.barry, world.home.root, command="unshare", env=small)

    assert lines_in(world.workspace / "steps") == ["began"]
    log = lines_in(world.workspace / "log")
    last_words = [line.split()[-1] for line in log if "a checkpoint failed" not in line]
    assert last_words == ["`step`", *map(str, range(1, 5001)), "succeeded"]
    assert len(log) == len(last_words) + 1
    [session] = json.loads((world.workspace / "sessions").read_text())
    assert (session["status"], session["error"]) == ("succeeded", None)


def test_a_transcript_waits_for_room(world):
    if not os.path.exists("/dev/full"):
        pytest.skip("needs Linux, for /dev/full")
    world.home.create()
    keeper = Keeper(world.home, SessionSpec(selection=None, granted=None, launch=None), None)
    keeper.mask, path = Mask(), world.home.keeper_journal(keeper.id)
    path.symlink_to("/dev/full")
    keeper.record(Said("first"))
    path.unlink()
    keeper.record(Said("second"))
    [(entries, _)] = journal.read_from(path, 0, TranscriptEntry)
    assert [entry.event for entry in entries] == [Said("first"), Said("second")]
