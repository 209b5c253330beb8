"""`make soak` in small."""

import subprocess
import sys

import pytest

from barry.sandbox.choice import probe
from tests.support.network import only_loopback
from tests.support.tiers import thorough
from tests.support.world import PROJECT, program


@pytest.mark.timeout(400)
@pytest.mark.parametrize("options", [thorough("--seed 3"), "--seed 4 --isolate"], ids=["shared", "isolated"])
def test_nothing_is_violated(options):
    if not only_loopback() or probe():
        pytest.skip("needs Linux, with bubblewrap and the right to make namespaces")
    program("ip", "install iproute2")
    command = [sys.executable, "-m", "tests.soak", "--sessions", "2", "--seconds", "2", *options.split()]
    done = subprocess.run(command, cwd=PROJECT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "Violations: 0"), done.stdout
