"""Manages the daemon from outside it: starting, stopping, replacing, and starting at login."""

import sys

PYTHON = (sys.executable, "-E", "-P")
"""Runs Barry's own modules, whatever the variables and the working directory hold."""

DAEMON_MODULE = "barry.actors"
DAEMON_MODULE_IN_0_1 = "actors"
"""A daemon or a login unit from 0.1.0 names this module, which an upgrade removes."""
