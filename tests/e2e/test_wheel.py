"""The wheel, installed by an ordinary user. `make installs` tries the other ways, which need a package index."""

import shlex
import subprocess
import sysconfig
import zipfile

import pytest
from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder

from tests.support.users import with_an_ordinary_user
from tests.support.world import PROJECT

# The network is closed, so the new environment borrows its dependencies. A plain path brings no checkout with it.
SCRIPT = """
cp "$wheel" "$project/tests/try_installation.sh" ada
place="/mnt/ada/Zoë's tools"
ada {python} -m venv --without-pip "$place"
ada {python} -m pip --python "$place/bin/python" install --quiet --no-index --no-deps ada/*.whl
echo "$dependencies" > "$(echo "$place"/lib/*/site-packages)/borrowed.pth"
for package in actors bags barry protocol; do mount -t tmpfs hidden "$project/$package"; done
ada env PATH="$place/bin:/mnt/ada/bin:$PATH" LANG=C.UTF-8 sh ada/try_installation.sh
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    [path] = WheelBuilder(str(PROJECT)).build(directory=str(tmp_path_factory.mktemp("dist")), versions=["standard"])
    return path


def test_it_holds_every_file_under_one_import_name(wheel):
    places = {"actors": "barry/actors", "bags": "barry/shipped_bags", "barry": "barry", "protocol": "barry/protocol"}
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", *places]
    files = subprocess.check_output(listing, cwd=PROJECT, text=True).split("\0")[:-1]
    parts = (name.partition("/") for name in files if (PROJECT / name).is_file())
    expected = {f"{places[top]}/{rest}" for top, _, rest in parts}
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected >= {"barry/py.typed"}


def test_a_wheel_built_from_the_sdist_has_the_same_files(wheel, tmp_path):
    [sdist] = SdistBuilder(str(PROJECT)).build(directory=str(tmp_path), versions=["standard"])
    subprocess.run(["tar", "--extract", "--strip-components=1", "--file", sdist], cwd=tmp_path, check=True)
    [second] = WheelBuilder(str(tmp_path)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as first, zipfile.ZipFile(second) as other:
        assert sorted(first.namelist()) == sorted(other.namelist())


def test_it_works_away_from_the_checkout_and_among_packages_with_the_same_names(wheel):
    values = {"wheel": wheel, "project": PROJECT, "dependencies": sysconfig.get_path("purelib")}
    settings = "".join(f"{name}={shlex.quote(str(value))}\n" for name, value in values.items())
    assert with_an_ordinary_user(settings + SCRIPT)["tried"] == "it works"
