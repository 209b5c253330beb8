from functools import partial

import pytest

from barry.sandbox.choice import probe
from barry.selftest.model import Model
from tests.support.confined import by_claude, by_exec
from tests.support.keychain import open_keychain
from tests.support.network import only_loopback
from tests.support.servers import Site
from tests.support.terminal import Terminal
from tests.support.tiers import thorough
from tests.support.world import World, installed


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path.resolve())
    yield world
    world.close()


@pytest.fixture(params=[thorough([], id="shared"), pytest.param(["--isolate"], id="isolated")])
def either_layout(request, world):
    """Every test that doesn't ask for this has the shared layout."""
    world.run("up", *request.param)


@pytest.fixture
def model():
    with Model() as model:
        yield model


@pytest.fixture
def claude(world):
    """The project's own install of Claude Code, on the scratch user's PATH."""
    (world.bin / "claude").symlink_to(installed("node_modules/.bin/claude"))


@pytest.fixture
def keychain(world):
    with open_keychain(world) as keychain:
        yield keychain


@pytest.fixture
def terminal(world):
    terminal = Terminal(world)
    yield terminal
    terminal.close()


@pytest.fixture(scope="session")
def sandbox(pytestconfig):
    if pytestconfig.getoption("--no-user-namespaces"):
        assert probe()
    elif obstacle := probe():
        pytest.skip(f"needs a sandbox: {obstacle}")
    if not only_loopback():
        pytest.skip("needs Linux, with the right to make a network namespace")


@pytest.fixture
def allowed():
    with Site() as site:
        yield site


@pytest.fixture
def other():
    with Site() as site:
        yield site


@pytest.fixture(params=[thorough("exec"), "claude-code"])
def in_session(request, world, sandbox):
    """`in_session(*options, commands=[…])` runs shell commands in a session, and returns what each printed."""
    if request.param == "exec":
        return partial(by_exec, world)
    request.getfixturevalue("claude")
    return partial(by_claude, world, request.getfixturevalue("model"))
