import json

import pytest
from jsonschema import Draft202012Validator

from barry.home import INSTALLATION
from barry.manifests.bag import with_constants
from barry.manifests.convert import convert, plain
from barry.manifests.reader import ManifestError, parse
from barry.manifests.schemas import MANIFESTS, write_schemas
from tests.support.manual import reference_for

COMMITTED = INSTALLATION / "schemas"
SHIPPED = [
    path
    for folder in ("bags", "examples")
    for manifest in MANIFESTS
    for path in sorted((INSTALLATION / folder).rglob(f"{manifest}.yaml"))
]


def schema(manifest):
    return json.loads((COMMITTED / f"{manifest}.schema.json").read_text())


def errors(manifest, text):
    return [it.message for it in Draft202012Validator(schema(manifest)).iter_errors(plain(parse(text.encode(), "f")))]


def barry_accepts(manifest, text):
    try:
        node = parse(text.encode(), "f")
        convert(with_constants(node, None) if manifest == "bag" else node, MANIFESTS[manifest])
    except ManifestError:
        return False
    return True


def test_the_committed_schemas_are_current(tmp_path):
    write_schemas(tmp_path)
    stale = [path.name for path in tmp_path.iterdir() if path.read_text() != (COMMITTED / path.name).read_text()]
    assert stale == [], "run `python -m barry.manifests.schemas schemas`"


@pytest.mark.parametrize("manifest", MANIFESTS)
def test_a_schema_is_valid_and_describes_every_key(manifest):
    root = schema(manifest)
    Draft202012Validator.check_schema(root)
    assert all(key["description"] for part in (root, *root["$defs"].values()) for key in part["properties"].values())


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: str(path.relative_to(INSTALLATION)))
def test_shipped_manifests_fit(path):
    assert errors(path.stem, path.read_text()) == []


@pytest.mark.parametrize("manifest", MANIFESTS)
def test_the_documented_references_fit(manifest):
    assert errors(manifest, reference_for(manifest)) == []


CASES = [
    ("identity", "", True),
    ("identity", "name:\nbags:\ntraits:\nbounds:\nadapters:\nsecrets:\nstatus_notify:", True),
    ("identity", "bags: [a: ]\ntraits: [b: ]\nadapters: {pi: }", True),
    ("identity", "bounds: [b: {description: d, files: , shell: {allow: [true]}, sandbox: off}]", True),
    ("identity", "name: 2027\nbag_grant: other\ndefault_model: m\nscope: {deniedAccess: [write]}\nblocks: 3", True),
    ("identity", "bouns: []", False),
    ("identity", "env: {}", False),
    ("identity", "id: 0", False),
    ("identity", "bags: [a/b]", False),
    ("identity", "secrets: {lower: {in: .env}}", False),
    ("identity", "bounds: [b: {description: d, files: {denny: []}}]", False),
    ("identity", "bounds: [b: {description: d, shell: {allow: }}]", False),
    ("identity", "bounds: {constant: c}", False),
    ("bag", "name: a\nversion: 1.10\nconstants:\ntraits:\nbounds:\nenforce:", True),
    ("bag", "name: a\nconstants: {c: x}\ndescription: {constant: c}\nenforce: [{constant: c}]", True),
    ("bag", "name: a\nconstants: {c: {description: d, bound: {}}}\nbounds: {b: {constant: c}}", True),
    ("bag", "name: a\nconstants: {c: []}\nenforce: {constant: c, other: 1}", False),
    ("bag", "name: a\nbounds: {b: {description: d, bound: {deniedTool: []}}}", False),
    ("bag", "description: d", False),
    ("action", "name: a\ndescription: d\nversion: 1\nrun: {command: c, args: [1]}\ntimeout: 2m\nenv: [A=b]", True),
    ("action", "name: a\ndescription: d\nprompt: {format: file, path: p}\ninput_schema: {type: object}", True),
    ("action", "name: a\ndescription: d\npromt: p", False),
]


@pytest.mark.parametrize(("manifest", "text", "valid"), CASES)
def test_the_schema_agrees_with_barry(manifest, text, valid):
    assert (barry_accepts(manifest, text), not errors(manifest, text)) == (valid, valid)
