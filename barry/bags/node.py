"""The Node packages that a bag's package.json lists, such as the tsx that its TypeScript needs."""

import subprocess
from contextlib import suppress
from pathlib import Path

import msgspec

from barry.protocol.messages import Refusal


class _PackageJson(msgspec.Struct, rename="camel"):
    dependencies: dict[str, object] = {}
    dev_dependencies: dict[str, object] = {}


def missing_packages(folder: Path) -> list[str]:
    with suppress(OSError, ValueError):  # Node's own tools say what is wrong with such a file
        listed = msgspec.json.decode((folder / "package.json").read_text(encoding="utf-8-sig"), type=_PackageJson)
        places = [place / "node_modules" for place in (folder, *folder.parents)]
        names = listed.dependencies | listed.dev_dependencies
        return [name for name in names if not any((place / name).exists() for place in places)]
    return []


def install_packages(folder: Path) -> None:
    """Into the bag's `node_modules`, and with no change to its other files."""
    command = ["ci"] if (folder / "package-lock.json").exists() else ["install", "--no-package-lock"]
    try:
        process = subprocess.run(
            ["npm", *command, "--no-audit", "--no-fund"], cwd=folder, input="", capture_output=True, text=True
        )
    except OSError as error:
        raise Refusal(f"{folder / 'package.json'} lists packages, and npm can't be run: {error.strerror}.") from None
    if process.returncode:
        message = " ".join(process.stderr.split("\n")[:3])
        raise Refusal(f"the packages in {folder / 'package.json'} could not be installed: {message}")
