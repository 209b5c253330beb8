"""What must hold of the parsers of other programs' files and output. See `targets.py`."""

import json
from contextlib import suppress

from barry.bags import parameter_headers, tool_schemas
from barry.harnesses import limits
from barry.importing.configurations import ConfigFile, json_with_comments, servers_in
from barry.importing.conversion import ImportedServers
from barry.policy import globs
from barry.policy.git_settings import is_inert_config, parse_config
from barry.policy.second_paths import SecondPaths, parse_mountinfo
from barry.policy.shell.sql import statements_in
from barry.sandbox.failures import failed_file_calls
from barry.system.settings_changes import changed_settings, parse_settings
from tests.fuzz.inputs import text_of, two_parts


def json_object_in(text):
    with suppress(ValueError, RecursionError):
        return value if isinstance(value := json.loads(text), dict) else None
    return None


def git_settings(machine, data):
    """Whatever comes before it, a setting that starts a program is never inert."""
    with suppress(ValueError):
        parse_config(data)
    assert not is_inert_config(data + b"\n\n[core]\n\tfsmonitor = ./program\n")


def mount_tables(machine, data):
    """The kernel writes these lines, so only their paths vary."""
    data = data[:4096]  # no path is longer
    source, path = (
        "/" + "".join(f"\\{ord(it):03o}" if it in " \t\n\\" else it for it in part) for part in two_parts(data)
    )
    table = f"1 0 8:1 / / rw - ext4 /dev/a rw\n2 1 8:1 {source} {path} rw - ext4 /dev/a rw\n"
    mounts = parse_mountinfo(table.encode())
    assert [it.path for it in mounts][-1:] == ["/" + two_parts(data)[1]]
    assert all(it.startswith("/") for it in SecondPaths(mounts).of(mounts[-1].source))


def sql(machine, data):
    assert next(statements_in(f"drop table a; {text_of(data)}")) == "drop table a"
    list(statements_in(text_of(data)))


def failures(machine, data):
    assert all(call.files for call in failed_file_calls(text_of(data), "/work"))


def harness_rules(machine, data):
    """A harness's rule, however it is written, becomes a regex that compiles."""
    text = text_of(data)
    regexes = [limits.wildcard_regex(text, any_one="?"), limits.name_regex(text, spans_server=True)]
    for regex in (*regexes, limits.host_regex(text), limits.gitignore_regex("/work", text, at_any_depth=True)):
        with suppress(ValueError):
            globs.check_regex(regex)
    for name in ("settings.json", "config.toml"):
        with suppress(ValueError):
            settings = parse_settings(name, data)
            assert all(key for key, _ in changed_settings({}, settings))


def imports(machine, data):
    try:
        document = json_with_comments(text_of(data))
    except (ValueError, RecursionError):
        return
    if (plain := json_object_in(text_of(data))) is not None:
        assert json.dumps(document) == json.dumps(plain)
    if isinstance(document, dict):
        file = ConfigFile(machine.home / ".claude.json", in_repository=False)
        ImportedServers({"TOKEN": "made-up"}, machine.workspace).add_all(servers_in(file, document, machine.workspace))


def schemas(machine, data):
    """A tool's schema, and on the second line its arguments."""
    schema, arguments = map(json_object_in, two_parts(data))
    assert parameter_headers.decoded(parameter_headers.encoded(text_of(data))) == text_of(data)
    if schema is None or tool_schemas.problem_with(schema) or arguments is None:
        return
    tool_schemas.check_for(schema)(arguments)
    with suppress(UnicodeEncodeError):  # half a surrogate pair, which no message on the wire can hold
        headers = {name.lower(): it for name, it in parameter_headers.headers_for(schema, arguments).items()}
        assert all(it.isascii() and it.isprintable() for it in (*headers, *headers.values()))


TARGETS = (git_settings, mount_tables, sql, failures, harness_rules, imports, schemas)
