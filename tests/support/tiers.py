"""The cases that `make test` leaves to `make test-all`, so that CI stays under a quarter of an hour on two cores.

They are the larger sizes of a test, further rows of its matrix, and the slowest tests of features that have others.
A whole test takes `@pytest.mark.thorough`, and a row is wrapped in `thorough`.
"""

import pytest


def thorough(*values, id=None):
    return pytest.param(*values, id=id, marks=pytest.mark.thorough)
