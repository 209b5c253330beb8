import pytest

from tests.support.keychain import open_keychain
from tests.support.model import Model
from tests.support.world import World, installed


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path.resolve())
    yield world
    world.close()


@pytest.fixture(params=[[], ["--isolate"]], ids=["shared", "isolated"])
def either_layout(request, world):
    world.run("up", *request.param)


@pytest.fixture
def model():
    with Model() as model:
        yield model
        model.shutdown()


@pytest.fixture
def claude(world):
    """The project's own install of Claude Code, on the scratch user's PATH."""
    (world.bin / "claude").symlink_to(installed("node_modules/.bin/claude"))


@pytest.fixture
def keychain(world):
    with open_keychain(world) as keychain:
        yield keychain
