"""Every message that `protocol` defines can cross the bus."""

import importlib
import pkgutil
from typing import get_args

import pytest

from barry import protocol
from barry.protocol import bus, vocabulary
from barry.protocol.messages import Event, Request, reply_type


def defined(base):
    modules = [importlib.import_module(f"barry.protocol.{it.name}") for it in pkgutil.iter_modules(protocol.__path__)]
    kinds = {it for module in modules for it in vars(module).values() if isinstance(it, type) and issubclass(it, base)}
    return sorted(kinds - {base}, key=lambda kind: kind.__name__)


@pytest.mark.parametrize(("base", "union"), [(Request, vocabulary.REQUESTS), (Event, vocabulary.EVENTS)])
def test_the_vocabulary_is_complete(base, union):
    assert set(get_args(bus.decoder(union).type) or [union]) == set(defined(base))


def test_tags_are_spelled_out_and_unique():
    tags = [kind.__struct_config__.tag for kind in defined(Request) + defined(Event)]
    assert [tag for tag in tags if "." not in (tag or "") or tags.count(tag) > 1] == []


@pytest.mark.parametrize("kind", defined(Request))
def test_a_request_has_an_address_a_deadline_and_a_reply_that_can_be_decoded(kind):
    assert kind.to
    assert 0 < kind.timeout < float("inf")
    assert bus.decoder(reply_type(kind))
    # With an annotation, one of these would be a field, which the sender chooses.
    assert not {"to", "open_to", "timeout"} & set(kind.__struct_fields__)


@pytest.mark.parametrize("kind", defined(Event))
def test_an_event_has_a_topic(kind):
    assert isinstance(kind.topic, str)
