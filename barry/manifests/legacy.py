"""Retired keys of `identity.yaml`: what each means today, and how `doctor --fix` rewrites it."""

import re
from typing import Any

import msgspec

from barry.manifests.harnesses import DEFAULT_HARNESS, harness_id
from barry.manifests.identity import AdapterEntry, IdentityFile

_ADAPTER_KEYS = "default_harness default_coding_agent default_model default_model_provider allow_native_tools".split()
RETIRED = {
    **dict.fromkeys(_ADAPTER_KEYS, "its setting belongs under `adapters`"),
    "bound": "its rules belong in a named entry under `bounds`",
    "scope": "it is read only where `bound` is absent, and its rules belong under `bounds`",
    "blocks": "no bags are read from it; install them, and list them under `bags`",
}
INLINE_DESCRIPTION = "This identity's own rules"


def inline_bound_name(identity: str) -> str:
    """Keeps only letters and digits, since an identity that is named after its folder may have any characters."""
    return "-".join([*re.findall("[A-Za-z0-9]+", identity[:48]), "rules"])


def adapters_of(file: IdentityFile, inherited: str | None) -> dict[str, AdapterEntry]:
    """A file's adapters by harness id, with its retired keys folded in beneath the current ones.

    A retired key that names no harness is about the default one, which may be `inherited`.
    """
    adapters: dict[str, AdapterEntry] = {}
    for name, settings in file.adapters.items():
        adapters[harness_id(name)] = overlaid(adapters.get(harness_id(name), AdapterEntry()), settings)
    default = next((name for name, adapter in adapters.items() if adapter.default), None)
    chosen = file.default_harness or file.default_coding_agent
    retired = AdapterEntry(
        default=True if chosen and not default else None,
        model=file.default_model,
        endpoint=file.default_model_provider,
        mode="instrumented" if file.allow_native_tools else None,
    )
    if chosen or retired != AdapterEntry():
        harness = harness_id(chosen) if chosen else default or inherited or default_among(adapters) or DEFAULT_HARNESS
        adapters[harness] = overlaid(retired, adapters.get(harness, AdapterEntry()))
    return adapters


def default_among(adapters: dict[str, AdapterEntry]) -> str | None:
    """A lone harness is the default without `default: true`."""
    return next(iter(adapters)) if len(adapters) == 1 else None


def overlaid(under: AdapterEntry, over: AdapterEntry) -> AdapterEntry:
    return msgspec.structs.replace(under, **settings_of(over))


def settings_of(adapter: AdapterEntry) -> dict[str, Any]:
    return {key: value for key, value in msgspec.structs.asdict(adapter).items() if value is not None}
