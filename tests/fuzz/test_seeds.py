"""Keeps the targets of `make fuzz` working."""

import pytest

from tests.fuzz.seeds import SEEDS
from tests.fuzz.targets import TARGETS
from tests.policy.machine import Machine


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_holds_on_its_seeds(name, tmp_path):
    machine = Machine(tmp_path.resolve())
    for seed in SEEDS[name]:
        TARGETS[name](machine, seed)
