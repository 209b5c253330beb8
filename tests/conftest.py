import os

import pytest

from tests.support.network import leave_the_network

pytest.register_assert_rewrite("tests.support.world")
leave_the_network()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"In CI a skip is a failure: {report.longrepr[-1]}"
    return report
