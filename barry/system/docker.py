"""Finds the socket that the `docker` command would dial."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path


def docker_socket(environment: Mapping[str, str]) -> str | None:
    """None if the engine is reached over the network."""
    host = environment.get("DOCKER_HOST") or next(_context_host(environment), "unix:///var/run/docker.sock")
    return host.removeprefix("unix://") if host.startswith("unix://") else None


def is_a_container_engines(socket: str) -> bool:
    return os.path.basename(socket) in ("docker.sock", "docker.raw.sock", "podman.sock", "containerd.sock")


def _context_host(environment: Mapping[str, str]) -> Iterator[str]:
    folder = Path(environment.get("DOCKER_CONFIG") or Path.home() / ".docker")
    with suppress(OSError, ValueError, LookupError, TypeError):
        name = environment.get("DOCKER_CONTEXT") or json.loads((folder / "config.json").read_bytes())["currentContext"]
        description = folder / "contexts/meta" / hashlib.sha256(name.encode()).hexdigest() / "meta.json"
        yield str(json.loads(description.read_bytes())["Endpoints"]["docker"]["Host"])
