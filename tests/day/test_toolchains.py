"""Package managers install, build and test under the default as they do bare, with their caches in the home."""

import base64
import hashlib
import io
import json
import os
import sys
import tarfile
import zipfile

import pytest

from tests.support.confined import attempts_script, worked
from tests.support.servers import Site
from tests.support.tiers import thorough
from tests.support.world import installed, new_node, write

NODE_PROJECT = """
mkdir -p FOLDER; echo node_modules > .gitignore
echo '{"name": "app", "version": "1.0.0", "scripts": {"test": "node test.js"}}' > FOLDER/package.json
echo 'console.log(require("tiny").a)' > FOLDER/test.js
"""
PYTHON_PROJECT = "printf '.venv\\n__pycache__\\n' > .gitignore"
WHEEL = "tiny-1-py3-none-any.whl"


def npm_pages(url):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, text in {
            "package.json": '{"name": "tiny", "version": "1.0.0"}',
            "index.js": "exports.a = 42",
        }.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    integrity = f"sha512-{base64.b64encode(hashlib.sha512(packed.getvalue()).digest()).decode()}"
    tarball = "/tiny/-/tiny-1.0.0.tgz"
    version = {"name": "tiny", "version": "1.0.0", "dist": {"tarball": url + tarball, "integrity": integrity}}
    listing = {
        "name": "tiny",
        "dist-tags": {"latest": "1.0.0"},
        "versions": {"1.0.0": version},
        "time": {"1.0.0": "2020-01-01T00:00:00Z"},
    }
    return {"/tiny": json.dumps(listing).encode(), tarball: packed.getvalue()}


def python_pages():
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as wheel:
        wheel.writestr("tiny.py", "a = 42")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    return {"/simple/tiny/": f'<a href="/{WHEEL}">{WHEEL}</a>'.encode(), f"/{WHEEL}": packed.getvalue()}


@pytest.fixture
def registry(world):
    with Site() as site:
        site.pages = npm_pages(site.url) | python_pages()
        world.environment |= dict.fromkeys(("npm_config_registry", "pnpm_config_registry"), site.url)
        world.environment |= dict.fromkeys(("PIP_INDEX_URL", "UV_DEFAULT_INDEX"), f"{site.url}/simple")
        yield site


@pytest.fixture
def node(world):
    pnpm = installed("pnpm/node_modules/.bin")
    world.environment["PATH"] = f"{pnpm}:{os.path.dirname(new_node())}:{world.environment['PATH']}"


@pytest.mark.parametrize(("manager", "folder"), [("npm", "."), thorough("pnpm", "."), ("pnpm", "web")])
def test_a_node_package_is_installed_and_used(world, registry, node, compare, manager, folder):
    show_cache = {"npm": "config get cache", "pnpm": "store path"}[manager]
    steps = f"cd {folder}; {manager} add tiny >&2; {manager} --silent test; {manager} {show_cache}"
    outcome = compare(steps, prepare=NODE_PROJECT.replace("FOLDER", folder))
    assert "42" in outcome.output


def test_pnpm_keeps_a_store_that_the_user_has_chosen(world, node, compare):
    write(world.user_home / ".config/pnpm/config.yaml", f"storeDir: {world.user_home}/.cache/mine")
    assert "/.cache/mine/" in compare("pnpm store path").output


@pytest.mark.parametrize(
    "install",
    [
        thorough(f"{sys.executable} -m venv .venv; .venv/bin/pip install -q tiny"),
        f"{sys.prefix}/bin/uv init -q --bare --name app --python {sys.executable}; {sys.prefix}/bin/uv add -q tiny",
    ],
    ids=["pip", "uv"],
)
def test_a_python_package_is_installed_and_used(world, registry, compare, install):
    outcome = compare(f"{install}; .venv/bin/python -c 'import tiny; print(tiny.a)'", prepare=PYTHON_PROJECT)
    assert outcome.output == "42\n"


def test_caches_are_writable_wherever_they_are_but_programs_and_settings_beside_them_are_not(world):
    home = world.user_home
    for program in ("cargo", "go"):
        write(world.bin / program, "").chmod(0o755)
    world.environment |= {"CARGO_HOME": str(home / "rust"), "UV_CACHE_DIR": str(home / "uv"), "GOCACHE": str(home)}
    closed = ["rust/config.toml", "rust/bin/cargo", "go/bin/gopls", ".gradle/init.gradle", ".bashrc"]
    for name in closed:
        write(home / name, "")
    caches = [f"write {home}/{name}/file" for name in ("rust/registry", "rust/git", "go/pkg", "uv", ".cache")]
    attempts_script(world.bin / "try", [*caches, *(f"write {home}/{name}" for name in closed)])

    assert worked(world.run("exec", "--", "try").stdout) == caches
    assert not (home / ".yarn").exists()


def test_gradles_daemons_are_listed_where_only_the_session_sees_them(world):
    world.environment["GRADLE_OPTS"] = "-Xmx1g"
    script = "mkdir ${GRADLE_OPTS#*registry.base=} && echo $GRADLE_OPTS"
    own, added = world.run("exec", "sh", "-c", script).stdout.split()
    assert (own, os.path.exists(added.partition("=")[2])) == ("-Xmx1g", False)
