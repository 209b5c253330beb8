"""`python -m barry.selftest HARNESS`: tests the installed version alone, and prints the result."""

import sys

import msgspec
import trio

from barry.launch.versions import VersionResult
from barry.selftest.checks import missing_points, open_scratch_home


async def _test(harness: str) -> VersionResult:
    missing = list(missing_points())
    async with open_scratch_home() as home:
        return (await home.run(harness, missing, with_users_settings=False)).result(missing)


if __name__ == "__main__":
    sys.stdout.buffer.write(msgspec.json.encode(trio.run(_test, sys.argv[1])))
