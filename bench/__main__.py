"""`python -m bench [SUITE…]`: Barry beside its peers. With no suite named, it runs all."""

import argparse
import os
import pkgutil
import resource
import socket
import sys

from bench import report
from bench.rig import ORIGIN, open_rig

SUITES = "launches turns verdicts gate gateway bus tunnels stand_ins commands checkpoints watcher scale".split()


def leave_the_network() -> None:
    """Starts again where there is only loopback, since one peer listens on every interface."""
    if [name for _, name in socket.if_nameindex()] != ["lo"] or "BENCH_ORIGIN" not in os.environ:
        prepare = 'ip link set lo up && ip address add "$BENCH_ORIGIN/32" dev lo && exec "$@"'
        user = ["--map-root-user"] if os.getuid() else []
        again = ["unshare", *user, "--net", "sh", "-c", prepare, "sh", *sys.orig_argv]
        os.execvpe(again[0], again, os.environ | {"BENCH_ORIGIN": ORIGIN})


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    named = parser.parse_args().suites
    if unknown := set(named) - set(SUITES):
        parser.error(f"there is no suite `{min(unknown)}`")
    leave_the_network()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    print(report.HEADING)
    for suite in named or SUITES:
        with open_rig() as rig:
            for row in pkgutil.resolve_name(f"bench.{suite}:rows")(rig):
                print(report.line(row), flush=True)


if __name__ == "__main__":
    main()
