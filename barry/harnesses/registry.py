"""Loads a harness's adapter."""

import functools
import pkgutil
from collections.abc import Iterator
from contextlib import suppress

from barry.harnesses.adapter import INTERFACE, Adapter
from barry.manifests.harnesses import BUILT_IN, harness_id, installed
from barry.protocol.messages import Refusal


@functools.cache
def adapter_for(harness: str) -> Adapter:
    reference = BUILT_IN.get(harness) or installed()[harness_id(harness)]
    try:
        adapter = pkgutil.resolve_name(reference)
    except Exception as error:  # another package's code
        raise Refusal(f"the adapter for `{harness}`, {reference}, can't be loaded: {error!r}.") from None
    if not isinstance(adapter, Adapter) or adapter.interface != INTERFACE:
        raise Refusal(
            f"{reference} is not an adapter of interface {INTERFACE}, which this Barry needs. Update its package."
        )
    return adapter


def every_adapter() -> Iterator[Adapter]:
    """Skips an adapter that can't be loaded, which `barry doctor` reports."""
    for harness in installed():
        with suppress(Refusal):
            yield adapter_for(harness)
