"""The annotated files in docs/ load, pass their own tests, and leave no key out."""

import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from barry.catalog.inspection import inspect_bag, inspect_identity
from barry.catalog.probes import answer_probes
from barry.home import INSTALLATION
from barry.manifests.legacy import RETIRED
from barry.manifests.schemas import schema_for
from barry.protocol.resolver import Probe
from tests.support.manual import blocks_in, reference_for, text_of


@pytest.fixture
def installed(catalog):
    for name in ("octo", "review-policy"):
        catalog.write(
            catalog.bag(name, tools=True) / "bag.yaml", (INSTALLATION / f"examples/{name}/bag.yaml").read_text()
        )
    catalog.write(catalog.bag("tracker", tools=True) / "bag.yaml", reference_for("bag"))
    catalog.bag("tracker/search", tools=True)
    catalog.bag("notes", "stores: {default: }")
    catalog.identity(reference_for("identity"), "work")
    return catalog


def test_the_references_resolve_together(installed):
    resolved = installed.resolve("work", traits=("triage", "tracker:triage"))
    assert resolved.warnings == []
    assert {"careful", "tracker:no-releases", "tracker:triage+bound"} <= resolved.bound_sources.keys()


def test_the_references_pass_their_own_tests(installed):
    library, selection = installed.library, installed.selection("work")
    for found in (inspect_identity(library, selection), inspect_bag(library, "tracker", selection)):
        assert (found.problems, found.warnings) == ([], [])
        [(bound, tests)] = found.tests
        probes = [Probe(it.shell, it.read, it.write, it.url, it.tool, it.args) for it in tests]
        decisions = answer_probes(replace(found.policy, bounds=(bound,)), [], probes, assume_tools=True)
        assert [decision.verdict for decision in decisions] == [test.expect for test in tests]


def keys_of(manifest):
    root = schema_for(manifest)
    return {key for section in (root, *root["$defs"].values()) for key in section["properties"]}


def test_the_references_name_every_key():
    identity, bag = (set(re.findall(r"(\w+):", reference_for(manifest))) for manifest in ("identity", "bag"))
    assert keys_of("identity") - RETIRED.keys() - identity == set()
    # The fields of a bound are the same in both, and are spelled out once.
    pages = text_of("actions.md") + text_of("schedules.md")
    elsewhere = set(re.findall(r"([\w-]+)[:`]", pages))
    assert keys_of("action") - elsewhere == set()
    assert keys_of("bag") - bag - elsewhere - keys_of("identity") == set()
    assert schema_for("bag")["properties"].keys() - bag == set()


def test_the_documented_tools_run(catalog):
    tools = runpy.run_path(str(catalog.write("tools.py", *blocks_in("bags.md", "python", "The Python API"))))
    for name in ("a.md", "b.md", "denied.md"):
        catalog.write(name, name)
    context = SimpleNamespace(workspace=catalog.root, check=lambda call: Path(call["read"]).stem != "denied")
    assert tools["collect_notes"](catalog.root / "all.txt", context) == "Joined 2 files."
    assert tools["count_lines"](catalog.root / "all.txt") == 2
