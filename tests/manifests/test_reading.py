"""What one file can get wrong. Each row gives the line of the error, and words that name the key and the fix."""

import re
from typing import get_args

import pytest
from msgspec.structs import fields

from barry.manifests.action import ActionFile
from barry.manifests.bag import BagFile
from barry.manifests.bounds import RULE_KEYS, BoundRules
from barry.manifests.convert import Section, convert, plain
from barry.manifests.identity import IdentityFile
from barry.manifests.reader import MAX_BYTES, ManifestError, parse
from barry.protocol.policy import Field


def bound(*lines):
    """An identity's bound, whose rules start on line 4."""
    return "bounds:\n  - mine:\n      description: d\n" + "".join(f"      {line}\n" for line in lines)


IDENTITIES = {
    "misspelt key": ("name: a\nbouns: [x]", 2, "`bouns`", "Did you mean `bounds`?"),
    "duplicate key": ("bounds: [a]\nname: a\nbounds: [b]", 3, "`bounds` (also on line 1)", "merge"),
    "tab": ("bounds:\n\t- a", 2, "spaces"),
    "second document": ("name: a\n---\nbounds: [b]", 3, "remove the `---`"),
    "unclosed quote": ('name: a\nvault: "b\nid: 3\n', 2, "not valid YAML"),
    "anchor": ("bags: &all [a]", 1, "no anchors"),
    "list for a file": ("- a", 1, "the file takes a mapping"),
    "env": ("env: {A: b}", 1, "`env` is retired", "`secrets`"),
    "env_file": ("env_file: .env", 1, "`env_file` is retired", "`secrets`"),
    "id zero": ("id: 0", 1, "`id` must be at least 1"),
    "no dollars": ("usd_per_day: 0", 1, "`usd_per_day` must be over 0"),
    "negative dollars": ("budget: {usd: -1.5}", 1, "`budget.usd` must be over 0 and at most 1,000,000,000, not -1.5"),
    "a folder with a wildcard": ('folders: ["~/clients/z-*"]', 1, "with no wildcard"),
    "id unsafe": (f"id: {2**53}", 1, "`id` must be at least 1 and at most"),
    "id fraction": ("id: 1.5", 1, "`id` takes a whole number"),
    "id in quotes": ("id: '42'", 1, "not `42` in quotes"),
    "code fence": ("```yaml\nname: a\n```", 1, "not valid YAML"),
    "no-break space after a key": ("name:\u00a0a\nid: 2", 2, "Line 1 has a no-break space"),
    "no-break space after a dash": (bound("shell:", "  deny:", "    -\u00a0rm"), 6, "no-break space"),
    "no-break space as an indent": (bound("shell:", "\u00a0\u00a0deny: [rm]"), 5, "no-break space"),
    "id boolean": ("id: true", 1, "`id` takes a whole number"),
    "name as a path": ("name: ../x", 1, "`name`", "letters"),
    "two parents": ("inherits: [a, b]", 1, "`inherits` takes text"),
    "inline vault": ("vault:\n  url: x", 2, "`vault` takes a vault's name", "retired"),
    "vault name": ("vault: -x", 1, "`vault`", "not a dash first"),
    "secret name": ("secrets:\n  token: {in: .env}", 2, "`token`", "capitals"),
    "no source": ("secrets:\n  A: {item: x}", 2, "`secrets.A` needs `in`"),
    "unknown source": ("secrets:\n  A: {in: env}", 2, "Did you mean `.env`?"),
    "vault item": ("secrets:\n  A: {in: vault, item: x}", 2, "needs `field`"),
    "vault field": ("secrets:\n  A: {in: vault, item: x, field: pin}", 2, "`password`"),
    "keychain item": ("secrets:\n  A: {in: keychain}", 2, "needs `item`"),
    "foreign key": ("secrets:\n  A:\n    in: .env\n    account: x", 4, "takes no `account`"),
    "env key": ("secrets:\n  A: {in: .env, key: low}", 2, "`secrets.A.key`", "capitals"),
    "extension by path": ("bags: [a/b]", 1, "under its parent's `extensions`"),
    "outdented settings": ("bags:\n  - a:\n    tools: {}", 2, "indent its settings"),
    "both stores": ("bags:\n  - a: {store: {}, stores: {b: {}}}", 2, "`store` or `stores`"),
    "both places": ("bags:\n  - a: {store: {filepath: /x, url: y}}", 2, "`filepath` or `url`"),
    "relative store": ("bags:\n  - a: {store: {filepath: x}}", 2, "absolute"),
    "engine": ("bags:\n  - a: {store: {engine: mysql}}", 2, "`sqlite`"),
    "visibility": ("bags:\n  - a: {tools: [b: disable]}", 2, "Did you mean `disabled`?"),
    "adapter key": ("adapters:\n  codex: {models: x}", 2, "`adapters.codex.models`", "`model`"),
    "adapter mode": ("adapters:\n  codex: {mode: native}", 2, "`hosted`"),
    "discovery": ("tool_discovery: client", 1, "`provider`"),
    "installation": ("github: {installationId: x}", 1, "whole number"),
    "unquoted channel": ("status_notify:\n  target: #builds", 2, "`#` needs quotes"),
    "yes": ("traits:\n  - a: {optional: yes}", 2, "`true` or `false`"),
    "trait without description": ("traits:\n  - a: {bags: [b]}", 2, "needs `description`"),
    "narrowing a trait in place": ("traits:\n  - octo: {access: read}", 2, "a name of its own"),
    "bound without description": ("bounds:\n  - a: {deniedTools: [Bash]}", 2, "needs `description`"),
    "tests without a definition": ("bounds:\n  - a: {tests: [{read: x, expect: deny}]}", 2, "`tests` only where"),
    "bag's form of a bound": (bound("bound: {}"), 4, "remove `bound:`"),
    "name in a bound": (bound("name: x"), 4, "`bounds.mine.name`"),
    "misspelt rule list": (bound("files:", "  denny: [x]"), 5, "`bounds.mine.files.denny`", "`deny`"),
    "rule list with no value": (bound("shell:", "  allow:"), 5, "`bounds.mine.shell.allow` has no value"),
    "rule outside a list": (bound("files: {deny: .env}"), 4, "takes a list"),
    "unquoted glob": (bound("files:", "  deny:", "    - *.pem"), 6, "in quotes"),
    "unquoted glob in brackets": (bound("files: {deny: [*.pem]}"), 4, "in quotes"),
    "unquoted word glob": (bound("files: {deny: [*secret]}"), 4, "in quotes"),
    "unquoted place": (bound("files: {deny: [${workspace}/x]}"), 4, "in quotes"),
    "stray indent": (bound("shell:", "  deny:", "    - git push", "      - rm -rf"), 6, "line up the dashes"),
    "missing comma": (bound("files: {deny: [.env", "  .netrc]}"), 4, "missing comma"),
    "comma in a block list": (bound("files:", "  deny:", "    - .env, .netrc"), 6, "its own entry"),
    "curly quotes": (bound("files: {deny: [\u201c*.pem\u201d]}"), 4, "straight"),
    "long dash": (bound("shell: {deny: [git push \u2014force]}"), 4, "long dash"),
    "no-break space": (bound("shell: {deny: [git\u00a0push]}"), 4, "U+00A0"),
    "zero-width space": (bound("files: {deny: [.env\u200b]}"), 4, "U+200B"),
    "negation": (bound("files: {deny: ['!x']}"), 4, "`except`"),
    "variable": (bound("files: {deny: [$HOME/.ssh]}"), 4, "`~/`"),
    "URL for a host": (bound("network: {deny: ['https://a.example']}"), 4, "`network.deny`", "without a scheme"),
    "harness's rule syntax": (bound("deniedTools: ['Bash(git push)']"), 4, "under `shell`"),
    "harness's tool name": (bound("deniedTools: [mcp__a__b]"), 4, "`bag:name`"),
    "denied reads": (bound("deniedAccess: [read]"), 4, "`write`"),
    "constant": (bound("files: {deny: {constant: x}}"), 4, "only a bag.yaml"),
    "test of two calls": (bound("tests: [{read: a, write: b, expect: deny}]"), 4, "exactly one"),
    "test with stray arguments": (bound("tests: [{read: a, args: {b: c}, expect: deny}]"), 4, "only with `tool`"),
    "misspelt retired bound": ("bound:\n  deniedTool: [Bash]", 2, "Did you mean `deniedTools`?"),
}
BAGS = {
    "no name": ("description: x", 1, "needs `name`"),
    "trait without description": ("name: a\ntraits:\n  t: {bags: [a]}", 3, "`traits.t` needs `description`"),
    "trait key": ("name: a\ntraits:\n  t: {description: d, bund: {}}", 3, "`traits.t.bund`", "`bound`"),
    "access": ("name: a\ntraits:\n  t: {description: d, access: readonly}", 3, "`traits.t.access`", "`read`"),
    "bound without rules": ("name: a\nbounds:\n  b: {description: d}", 3, "needs `bound`"),
    "identity's form of a bound": ("name: a\nbounds:\n  b:\n    files: {}", 4, "beneath `bound:`"),
    "another's prefix": ("name: a\ntraits:\n  b:t: {description: d}", 3, "call it `t`"),
    "one name twice": ("name: a\ntraits:\n  t: {description: d}\n  a:t: {description: d}", 4, "keep one"),
}
ACTIONS = {
    "two kinds": ("name: a\ndescription: d\nprompt: p\nrun: r", 1, "exactly one of"),
    "env with a prompt": ("name: a\ndescription: d\nprompt: p\nenv: [A=b]", 1, "takes no `env`"),
    "own step": ("name: a\ndescription: d\nprompt: p\nsteps: [action: a]", 4, "its own step"),
}
MISTAKES = {
    f"{kind.__name__}: {name}": (kind, row)
    for kind, table in ((IdentityFile, IDENTITIES), (BagFile, BAGS), (ActionFile, ACTIONS))
    for name, row in table.items()
}


def error_in(data, kind=IdentityFile):
    with pytest.raises(ManifestError) as caught:
        convert(parse(data, "f.yaml"), kind)
    return str(caught.value)


@pytest.mark.parametrize(("kind", "row"), MISTAKES.values(), ids=list(MISTAKES))
def test_a_mistake_names_its_line_key_and_fix(kind, row):
    text, line, *phrases = row
    error = error_in(text.encode(), kind)
    assert error.startswith(f"f.yaml:{line}: ")
    assert [phrase for phrase in phrases if phrase not in error] == [], error


def test_a_pasted_credential_is_not_repeated():
    error = error_in(b"secrets:\n  TOKEN: hunter2")
    assert error == "f.yaml:2: `secrets.TOKEN` takes a reference such as `{in: .env}`, and never the value itself."


@pytest.mark.parametrize("text", ["no", "off", "1.10", "010", "12:30", "true", "2027-01-01", "1e3"])
def test_text_stays_as_it_is_spelled(text):
    assert convert(parse(f"displayName: {text}".encode(), "f"), IdentityFile).display_name == text


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "---\n", "bags:\ntraits:\nbounds:\nadapters:\nsecrets:\n"])
def test_an_empty_file_or_heading_says_nothing(text):
    assert convert(parse(text.encode(), "f"), IdentityFile) == IdentityFile()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_encodings_and_line_ends(encoding, newline):
    file = convert(parse(f"id: 2{newline}displayName: Zo\u00eb{newline}".encode(encoding), "f"), IdentityFile)
    assert (file.display_name, file.display_name.origin) == ("Zo\u00eb", "f:2")


def test_another_encoding_is_refused_at_its_line():
    assert error_in("id: 2\ndisplayName: Zo\u00eb\n".encode("cp1252")).startswith("f.yaml:2: ")


def test_braces_and_quotes_may_hold_commas_and_prose_may_wrap():
    text = bound("files: {deny: ['*.{pem,key}']}", "shell: {deny: [\"echo 'a, b'\"]}").replace(
        ": d", ": a\n        - b"
    )
    entry = convert(parse(text.encode(), "f"), IdentityFile).bounds[0]["mine"]
    assert (entry.description, entry.files.deny, entry.shell.deny) == ("a - b", ["*.{pem,key}"], ["echo 'a, b'"])


def test_the_size_limit():
    assert parse(b"#" * MAX_BYTES, "f").value is None
    assert "1 MiB" in error_in(b"#" * (MAX_BYTES + 1))


def test_the_depth_limit():
    assert str(plain(parse(b"[" * 64 + b"]" * 64, "f"))).count("[") == 64
    assert "limit of 64 levels" in error_in(b"[" * 65 + b"]" * 65)
    assert re.search("limit of 64 levels|nesting depth", error_in(b"[" * 500_000))  # libyaml has a limit of its own


def test_every_key_of_a_bound_has_a_row_in_the_table():
    """A key with no row would be accepted, and then ignored."""
    keys = {}
    for key in fields(BoundRules):
        if isinstance(key.default, Section):
            keys |= {f"{key.encode_name}.{it.encode_name}": f"{key.name}.{it.name}" for it in fields(key.default)}
        elif key.name not in ("sandbox", "trust", "summary", "mode"):
            keys[key.encode_name] = key.name
    assert {field: key.attribute for field, key in RULE_KEYS.items()} == keys
    assert set(get_args(Field)) == keys.keys()
