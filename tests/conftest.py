import gc
import os
import signal
from contextlib import ExitStack

import pytest

from tests.support import preloading
from tests.support.kernels import refuse_user_namespaces
from tests.support.network import leave_the_network

pytest.register_assert_rewrite("tests.support.world")
leave_the_network()
# A shell's background job ignores SIGINT, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

LONGEST = ("test_workers.py", "test_crashes.py", "test_selftest.py", "test_real_servers.py")


def pytest_addoption(parser):
    parser.addoption("--new-interpreters", action="store_true", help="fork nothing from a preloaded process")
    parser.addoption("--no-user-namespaces", action="store_true", help="refuse them, so that Landlock must do")


def pytest_configure(config):
    config.addinivalue_line("markers", "thorough: see tests/support/tiers.py")
    config.addinivalue_line("markers", "new_interpreters: see tests/support/preloading.py")
    config.addinivalue_line("markers", "needs_mounts: Landlock can't do this, as docs/platforms.md says")
    if config.getoption("--no-user-namespaces"):
        refuse_user_namespaces()
    if hasattr(config, "workerinput"):
        preloading.fork_from(config.workerinput["preloaded_server"])
    elif preloading.is_supported() and not config.getoption("--new-interpreters"):
        stack = ExitStack()
        config.add_cleanup(stack.close)
        preloading.fork_from(stack.enter_context(preloading.running_server()))


def pytest_configure_node(node):
    node.workerinput["preloaded_server"] = preloading.ForkingPopen.server


def pytest_collection_modifyitems(items):
    """The longest go first, or the run would end with one of them alone."""
    for item in items:  # these rows ask for a sandbox by name, or run Codex, which asks for one of its own
        if {"require", "codex"} & set(item.name.partition("[")[2].rstrip("]").split("-")):
            item.add_marker("needs_mounts")
    items.sort(key=lambda item: item.path.name not in LONGEST)


def pytest_collection_finish():
    gc.freeze()  # or each full collection of garbage would visit every module and test


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    with pytest.MonkeyPatch.context() as patch:
        if item.get_closest_marker("new_interpreters"):
            patch.setattr(preloading.ForkingPopen, "server", None)
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"In CI a skip is a failure: {report.longrepr[-1]}"
    return report
