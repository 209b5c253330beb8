"""What a keeper leaves when it dies before the daemon knows of it."""

from tests.support.world import eventually, write


def test_a_keeper_that_is_killed_before_its_session_is_stored_leaves_nothing(world):
    folder = world.bag("slow", "hooks: [{event: session-start, run: wait.sh, timeout: 60}]")
    write(folder / "wait.sh", 'cd "$BARRY_WORKSPACE"; touch "$BARRY_SESSION"; until [ -e go ]; do sleep 0.05; done')
    world.identity("bags: [slow]")

    def waiting(count):
        keeper = world.start("exec", "--sandbox", "off", "--", "echo", "ran")
        eventually(lambda: len(list(world.workspace.glob("*-*"))) == count)
        return keeper

    doomed = waiting(1)
    [left] = world.home.sessions.iterdir()
    doomed.kill()
    doomed.wait()
    world.kill_daemon()
    assert left.exists()
    survivor = waiting(2)
    assert not left.exists()
    assert not world.home.keeper_socket(left.name).exists()

    world.identity("", name="plain")
    left.mkdir()  # this time the daemon stays up, and another session ends
    world.run("exec", "--sandbox", "off", "--", "true")
    eventually(lambda: not left.exists())
    assert len(list(world.home.sessions.glob("*/gate.sock"))) == 1
    write(world.workspace / "go", "")
    assert survivor.communicate()[0] == "ran\n"
