import pytest

from barry.protocol.identities import AddEntry, Modernise, RemoveEntry, SetAdapter, SetKeys
from barry.protocol.messages import Refusal

ADD = AddEntry("bounds", "safe-git")
EDITS = {
    "no keys": ("{}\n", ADD, "bounds:\n  - safe-git\n"),
    "comments and no keys": ("# mine\n{}\n", ADD, "# mine\nbounds:\n  - safe-git\n"),
    "an empty heading": ("bounds:\nvault: v\n", ADD, "bounds:\n  - safe-git\nvault: v\n"),
    "flow style": ("bounds: ['readonly'] # why\n", ADD, "bounds: ['readonly', safe-git] # why\n"),
    "dashes at the margin": ("bounds:\n- readonly\n", ADD, "bounds:\n- readonly\n- safe-git\n"),
    "a document marker": ("# top\n---\nvault: v\n", ADD, "# top\n---\nvault: v\nbounds:\n  - safe-git\n"),
    "the next key's comment": (
        "bounds:\n  - readonly  # why\n\n# Where secrets are\nvault: v\n",
        ADD,
        "bounds:\n  - readonly  # why\n  - safe-git\n\n# Where secrets are\nvault: v\n",
    ),
    "no final newline": ("bounds:\n  - readonly", ADD, "bounds:\n  - readonly\n  - safe-git\n"),
    "there already": ("bounds: [safe-git]\n", ADD, "bounds: [safe-git]\n"),
    "optional becomes required": (
        "bounds:\n  - safe-git: {optional: true}\n",
        ADD,
        "bounds:\n  - safe-git: {optional: false}\n",
    ),
    "a removed entry's comment": (
        "bounds:\n  - readonly # why\nvault: v\n",
        RemoveEntry("bounds", "readonly"),
        "vault: v\n# why\n",
    ),
    "a definition is switched off": (
        "bounds:\n  - b: {description: d}\n",
        RemoveEntry("bounds", "b"),
        "bounds:\n  - b: {description: d, optional: true}\n",
    ),
    "text that looks like more": (
        "displayName: 1.10\nvault: no\n",
        SetKeys("status_notify", {"tool": "null", "target": "#x"}),
        "displayName: 1.10\nvault: no\nstatus_notify:\n  tool: 'null'\n  target: '#x'\n",
    ),
    "a lone harness stays the default": (
        "adapters:\n    claude:\n        model: a\n",
        SetAdapter("pi", {"model": "b"}),
        "adapters:\n    claude:\n        model: a\n        default: true\n    pi:\n        model: b\n",
    ),
    "the default moves": (
        "adapters:\n  claude: {default: true, model: a}\n",
        SetAdapter("pi", {"default": True}),
        "adapters:\n  claude: {model: a}\n  pi:\n    default: true\n",
    ),
    "blocks that are installed move": ("blocks: [files, zzz]\n", Modernise(), "blocks: [zzz]\nbags:\n  - files\n"),
    "blocks of no known shape stay": ("blocks: 3\n", Modernise(), "blocks: 3\n"),
}


@pytest.mark.parametrize(("before", "edit", "after"), EDITS.values(), ids=list(EDITS))
def test_an_edit_changes_only_what_it_must(catalog, before, edit, after):
    path = catalog.identity(before)
    catalog.edit(edit)
    assert path.read_text() == after


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_encoding_and_line_ends_are_kept(catalog, encoding, newline):
    text = "# Zo\u00eb \U0001f511\nbounds: # all\n  - readonly # caf\u00e9\n"
    path = catalog.identity(text.replace("\n", newline).encode(encoding))
    catalog.edit(ADD)
    assert path.read_bytes() == f"{text}  - safe-git\n".replace("\n", newline).encode(encoding)


def test_adding_a_harness_leaves_an_inherited_default(catalog):
    catalog.identity("adapters: {codex: }", "parent")
    catalog.identity("inherits: parent\nadapters: {pi: {model: m}}")
    assert catalog.edit(SetAdapter("opencode", {"model": "m"})).harness == "codex"


def test_an_extension_is_packed_under_its_parent(catalog):
    catalog.bag("a")
    catalog.bag("a/x", tools=True)
    catalog.identity("bags: [a]")
    assert catalog.edit(AddEntry("bags", "a/x")).bags == ["a", "a/x"]
    assert catalog.edit(RemoveEntry("bags", "a/x")).bags == ["a"]


RETIRED = {
    "adapter keys": "default_harness: codex # a\ndefault_model: m # b\ndefault_model_provider: ollama # c\n",
    "older adapter keys": "# a\ndefault_coding_agent: claude\n# b\nallow_native_tools: true\n# c\n",
    "beside adapters": "adapters: # a\n  opencode: # b\ndefault_harness: codex # c\n",
    "an inherited harness": "# a\ndefault_model: m # b\n# c\n",
    "bound": "# a\nbound: # b\n  deniedTools: [Bash] # c\n",
    "scope": "bounds: [readonly] # a\nscope: {deniedTools: [Bash]} # b\n# c\n",
    "both": "bound: # a\n  files:\n    deny:\n      - '*.pem' # b\nscope: # c\n  deniedAccess: [write]\n",
    "a name in use": "bounds: # a\n  - me-rules: {description: d, askTools: [x]} # b\nbound: {askTools: [y]} # c\n",
}


@pytest.mark.parametrize("text", RETIRED.values(), ids=list(RETIRED))
def test_rewriting_retired_keys_keeps_the_meaning_and_the_comments(catalog, text):
    def meaning():
        resolved = catalog.resolve()
        return catalog.bounds(), resolved.harness, resolved.adapters

    catalog.identity("adapters: {pi: }", "parent")
    path = catalog.identity(f"inherits: parent\n{text}")
    before = meaning()
    assert catalog.warnings()
    assert not catalog.edit(Modernise()).outdated
    assert (meaning(), catalog.warnings()) == (before, [])
    assert [path.read_text().count(f"# {letter}") for letter in "abc"] == [1, 1, 1]


def test_retired_rules_get_a_valid_name_whatever_the_folders(catalog):
    catalog.identity("bound: {deniedTools: [Bash]}", "My Work")
    assert catalog.edit(Modernise(), "My Work").bounds == ["barry-self", "My-Work-rules"]


REFUSED = {
    "unknown bound": ("{}", AddEntry("bounds", "safegit"), "Did you mean `safe-git`?"),
    "unknown bag": ("{}", AddEntry("bags", "zzz"), "no bag named `zzz`"),
    "taken alias": ("{}", AddEntry("aliases", "child"), "is taken"),
    "reserved alias": ("{}", AddEntry("aliases", "barry"), "base identity"),
    "inherited entry": ("inherits: base", RemoveEntry("bags", "coding"), "edit the parent"),
    "a bag that a trait needs": ("{bags: [bash], traits: [bash]}", RemoveEntry("bags", "bash"), "would break"),
    "a bag that a child needs": ("bags: [files]", RemoveEntry("bags", "files"), "would break `child`"),
    "a second, empty document": ("vault: v\n---\n", ADD, "in an editor"),
    "YAML beyond the rewriter": ("displayName: 2027-13-45", ADD, "in an editor"),
}


@pytest.mark.parametrize(("text", "edit", "words"), REFUSED.values(), ids=list(REFUSED))
def test_a_refused_edit_changes_nothing(catalog, text, edit, words):
    path = catalog.identity(text)
    catalog.identity("inherits: me\ntraits: [files]", "child")
    with pytest.raises(Refusal) as caught:
        catalog.edit(edit)
    assert words in str(caught.value)
    assert path.read_text() == text
