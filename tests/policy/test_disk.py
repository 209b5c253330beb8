"""The quick way to follow links says what `realpath` says."""

import os
import random

import pytest

from barry.policy.disk import Disk

NAMES = ["a", "b", "é x", "c (deleted)"]


def random_path(generator, longest):
    return "/".join(generator.choices([*NAMES, *NAMES, "..", ".", ""], k=generator.randint(1, longest)))


def make_tree(generator, folder, root, depth):
    for name in NAMES:
        match generator.choice(["folder", "folder", "link", "absolute link", "file", "pipe", "nothing"]):
            case "folder":
                (folder / name).mkdir()
                if depth:
                    make_tree(generator, folder / name, root, depth - 1)
            case "link":
                (folder / name).symlink_to(random_path(generator, 2).lstrip("/") or ".")
            case "absolute link":
                (folder / name).symlink_to(f"{root}/{random_path(generator, 3)}")
            case "file":
                (folder / name).touch()
            case "pipe":
                os.mkfifo(folder / name)


@pytest.mark.parametrize("seed", range(20))
def test_among_links_that_dangle_and_loop(tmp_path, seed):
    generator = random.Random(seed)
    make_tree(generator, tmp_path, tmp_path, 2)
    paths = [f"{tmp_path}/{random_path(generator, 5)}" for _ in range(400)]
    assert [Disk().resolve(path) for path in paths] == [os.path.realpath(path) for path in paths]
