import time

import pytest

from barry.checkpoints import retention
from barry.checkpoints.review import NoCheckpoints
from barry.settings import CheckpointSettings


def expire_before(workspace, moment):
    retention.expire(workspace.home, CheckpointSettings(retention_days=(time.time() - moment) / 86400))


def test_old_sessions_go_with_the_contents_that_only_they_needed(repository):
    repository.shell("echo OLD-FILE > old; git switch -qc side; echo NEW-BRANCH > x; git add x; git commit -qm x")
    old = repository.session("rm old; git switch -q main")
    time.sleep(0.1)
    between = time.time()
    time.sleep(0.1)
    before = repository.state()
    new = repository.session(
        "rm a.txt; git branch -D side; git reflog expire --expire=now --all; git gc -q --prune=now"
    )
    assert b"OLD-FILE" in repository.stored_bytes()

    expire_before(repository, between)

    assert b"OLD-FILE" not in repository.stored_bytes()
    with pytest.raises(NoCheckpoints):
        repository.changes(old)
    repository.undo(new)
    assert repository.state() == before
    assert repository.shell("git fsck; git show side:x") == "NEW-BRANCH\n"


def test_a_store_goes_with_its_last_session_but_never_while_one_is_running(repository):
    with repository.open_session() as recorder:
        expire_before(repository, time.time())
        repository.shell("rm a.txt")
    assert repository.changes(recorder.session) == {"a.txt": "deleted"}

    expire_before(repository, time.time())

    assert not any(repository.home.checkpoints.iterdir())


def test_the_oldest_go_until_the_rest_fit(folder):
    ids = [folder.session("head -c 400000 /dev/urandom > data") for _ in range(8)]

    retention.expire(folder.home, CheckpointSettings(total_gib=1.5 / 1024))

    assert sum(path.stat().st_size for path in folder.home.checkpoints.rglob("*")) < 1.5 * 2**20
    with pytest.raises(NoCheckpoints):
        folder.changes(ids[0])
    assert names_restored(folder, ids[-1]) == [b"data"]


def names_restored(workspace, id):
    return [step.key.name for step in workspace.undo(id).steps]
