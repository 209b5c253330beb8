"""Mistakes in what users write that would otherwise pass in silence, or be blamed on something else."""

import pytest

from barry.actors.daemon.listening import parse_endpoint
from barry.catalog.inspection import inspect_bag
from barry.catalog.library import Library
from barry.cli.shared.runs import decode_inputs
from barry.home import Home
from barry.importing.configurations import read_document
from barry.protocol.messages import Refusal
from barry.protocol.resolver import Selection
from barry.settings import read_settings
from tests.support.world import write

USES = {
    "hook": "hooks: [{event: session-start, run: go.sh}]",
    "service": "services: {it: {run: go.sh --now}}",
    "job": "jobs: {it: {run: go.sh}}",
}
SCRIPTS = {
    "clean": ("#!/bin/sh\necho é\n".encode(), None),
    "CRLF": (b"#!/bin/sh\r\ntrue\r\n", "Windows line endings"),
    "BOM": ("#!/bin/sh\ntrue\n".encode("utf-8-sig"), "byte-order mark"),
}


def inspected(folder, manifest):
    write(folder / "bag.yaml", f"name: ops\n{manifest}")
    selection = Selection(identity="base", workspace=str(folder), user_home=str(folder))
    return inspect_bag(Library(Home(folder / "home")), str(folder), selection)


@pytest.mark.parametrize("mode", [0o644, 0o755])
@pytest.mark.parametrize("use", USES.values(), ids=list(USES))
@pytest.mark.parametrize(("script", "cause"), SCRIPTS.values(), ids=list(SCRIPTS))
def test_a_shell_script_as_windows_saves_it_is_named(tmp_path, script, cause, use, mode):
    (tmp_path / "go.sh").write_bytes(script)
    (tmp_path / "go.sh").chmod(mode)
    assert [cause in it for it in inspected(tmp_path, use).problems] == [True] * bool(cause)


@pytest.mark.parametrize(("event", "hints"), [("issues.opened", []), ("issue.opened", ["Did you mean `issues`?"])])
def test_an_event_that_github_does_not_send_gets_a_warning(tmp_path, event, hints):
    inspection = inspected(tmp_path, f"schedules: {{it: {{github: {event}, action: {{run: {{command: 'true'}}}}}}}}")
    assert (inspection.problems, [it.rpartition(". ")[2] for it in inspection.warnings]) == ([], hints)


def test_a_module_that_a_tool_could_not_import_is_named(tmp_path):
    for name in ("calendar.py", "helpers.py", "barry/__init__.py", "protocol.py", "email.py"):
        write(tmp_path / name, "")
    warnings = inspected(tmp_path, "tools: email.py").warnings
    assert [it.partition(":")[0] for it in warnings] == [f"{tmp_path}/barry", f"{tmp_path}/calendar.py"]


@pytest.mark.parametrize("text", ["audit:\n  retention_days:\u00a090", "audit:\n\u00a0\u00a0retention_days: 90"])
def test_a_no_break_space_is_named_even_where_the_yaml_is_valid(tmp_path, text):
    (tmp_path / "settings.yaml").write_text(text)
    with pytest.raises(Refusal, match="no-break space"):
        read_settings(Home(tmp_path))


def test_an_address_to_listen_on_is_never_guessed():
    assert parse_endpoint("café.example:8443") == ("xn--caf-dma.example", 8443)
    for text, cause in (("8443", "only a port"), ("\u201c10.0.0.2\u201d", "not HOST")):
        with pytest.raises(Refusal, match=cause):
            parse_endpoint(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_json_in_another_encoding_is_refused_and_not_garbled(tmp_path, encoding):
    (tmp_path / "mcp.json").write_bytes(data := '{"city": "Zürich"}'.encode(encoding))
    with pytest.raises(Refusal, match="not UTF-8"):
        decode_inputs(data)
    with pytest.raises(Refusal, match="not UTF-8"):
        read_document(tmp_path / "mcp.json")
