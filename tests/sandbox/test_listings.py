"""A walk that uses kept listings gives what a new walk does."""

import math
import os
import random

import pytest

from barry.sandbox import listings


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.setattr(listings, "_FEW_FOLDERS", 0)
    if listings._local_device(str(tmp_path)) is None:
        pytest.skip("needs a local file system of Linux")
    for number in range(20):
        (tmp_path / f"tree/{number % 4}/{number}").mkdir(parents=True)
    return tmp_path / "tree"


def walk(tree, *, keeps=True):
    return dict(listings.walk(str(tree), math.inf, set(), tree.parent / "kept" if keeps else None))


def settle(monkeypatch):
    """As if each change had been made long enough ago."""
    monkeypatch.setattr(listings, "is_settled", lambda *_: True)


def test_an_unchanged_folder_is_not_listed_again(tree, monkeypatch):
    settle(monkeypatch)
    first = walk(tree)
    monkeypatch.setattr(os, "scandir", None)
    assert walk(tree) == first
    assert len(first) == 25


def test_no_change_is_missed_however_soon_it_comes(tree):
    chance = random.Random(1)
    for number in range(200):
        folder = chance.choice(sorted(walk(tree)))
        names, new = sorted(os.listdir(folder)), os.path.join(folder, f"new-{number}")
        before = os.stat(folder)
        if names and chance.random() < 0.4:
            os.rename(os.path.join(folder, chance.choice(names)), new)
        else:
            chance.choice((os.mkdir, os.mknod))(new)
        os.utime(folder, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert walk(tree) == walk(tree, keeps=False)


def test_a_damaged_file_of_listings_is_ignored(tree):
    first = walk(tree)
    [kept] = (tree.parent / "kept").iterdir()
    kept.write_bytes(kept.read_bytes()[:50])
    assert walk(tree) == first
