"""The cases that `make test` leaves to `make test-all`, so that CI stays under 15 minutes on two cores.

They are further rows of a test's matrix, and the slowest tests of features that have others. A test of a promise, such
as an upgrade, crash safety or the manual's commands, is never among them.
A whole test takes `@pytest.mark.thorough`, and a row is wrapped in `thorough`.
"""

import pytest


def thorough(*values, id=None):
    return pytest.param(*values, id=id, marks=pytest.mark.thorough)
