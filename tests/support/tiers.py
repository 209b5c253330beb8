"""The cases that `make test` leaves to `make test-all`, so that CI stays under a quarter of an hour on two cores.

Only a larger size of a test or one more row of its matrix belongs here. Every test runs in `make test` at least once.
"""

import pytest


def thorough(*values, id=None):
    return pytest.param(*values, id=id, marks=pytest.mark.thorough)
