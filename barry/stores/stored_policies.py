"""Decodes a stored policy or plan, which names each of its bags by folder."""

import os
from typing import Any, TypeVar

import msgspec

from barry.home import INSTALLATION, SHIPPED_BAGS

_SHIPPED_BAGS_IN_0_1 = f"{INSTALLATION}/bags/"
"""An upgrade removes this folder, while sessions and runs that 0.1.0 began go on."""

Stored = TypeVar("Stored")


def decode_with_bags(data: bytes, kind: type[Stored]) -> Stored:
    if f"{SHIPPED_BAGS}/" != _SHIPPED_BAGS_IN_0_1 and os.fsencode(_SHIPPED_BAGS_IN_0_1) in data:
        data = msgspec.msgpack.encode(_with_new_folders(msgspec.msgpack.decode(data)))
    return msgspec.msgpack.decode(data, type=kind)


def _with_new_folders(value: Any) -> Any:
    match value:
        case str() if value.startswith(_SHIPPED_BAGS_IN_0_1):
            return f"{SHIPPED_BAGS}/{value.removeprefix(_SHIPPED_BAGS_IN_0_1)}"
        case list():
            return [_with_new_folders(item) for item in value]
        case dict():
            return {key: _with_new_folders(item) for key, item in value.items()}
    return value
