"""The quick way to follow links says what `realpath` says."""

import os
import random

import pytest

from barry.policy.disk import Disk

NAMES = ["a", "b", "é x", "c (deleted)"]


def some_path(dice, longest):
    return "/".join(dice.choices([*NAMES, *NAMES, "..", ".", ""], k=dice.randint(1, longest)))


def plant(dice, folder, root, depth):
    for name in NAMES:
        match dice.choice(["folder", "folder", "link", "absolute link", "file", "pipe", "nothing"]):
            case "folder":
                (folder / name).mkdir()
                if depth:
                    plant(dice, folder / name, root, depth - 1)
            case "link":
                (folder / name).symlink_to(some_path(dice, 2).lstrip("/") or ".")
            case "absolute link":
                (folder / name).symlink_to(f"{root}/{some_path(dice, 3)}")
            case "file":
                (folder / name).touch()
            case "pipe":
                os.mkfifo(folder / name)


@pytest.mark.parametrize("seed", range(20))
def test_among_links_that_dangle_and_loop(tmp_path, seed):
    dice = random.Random(seed)
    plant(dice, tmp_path, tmp_path, 2)
    paths = [f"{tmp_path}/{some_path(dice, 5)}" for _ in range(400)]
    assert [Disk().resolve(path) for path in paths] == [os.path.realpath(path) for path in paths]
