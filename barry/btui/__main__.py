"""Starts the interface for the session that the first argument names."""

import sys

from anyio.from_thread import start_blocking_portal

from barry.btui.app import Btui
from barry.btui.daemon import Daemon

with start_blocking_portal("trio") as portal:
    Btui(Daemon(portal), sys.argv[1]).run()
    portal.call(portal.stop, True)
