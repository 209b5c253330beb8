import os

import pytest

from tests.support.network import leave_the_network

pytest.register_assert_rewrite("tests.support.world")
leave_the_network()

LONGEST = ("test_workers.py", "test_crashes.py", "test_drills.py", "test_real_servers.py")


def pytest_configure(config):
    config.addinivalue_line("markers", "thorough: see tests/support/tiers.py")


def pytest_collection_modifyitems(items):
    """The longest go first, or the run would end with one of them alone."""
    items.sort(key=lambda item: item.path.name not in LONGEST)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"In CI a skip is a failure: {report.longrepr[-1]}"
    return report
