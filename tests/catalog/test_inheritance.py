import pytest

from barry.catalog.descriptions import describe_identity
from barry.catalog.inspection import inspect_identity
from barry.manifests.identity import StoreOptions
from barry.manifests.legacy import settings_of


def family(catalog, parent, child):
    catalog.identity(parent or "{}", "parent")
    catalog.identity(f"inherits: parent\n{child}")
    return catalog.load()


def test_an_empty_file_has_the_defaults_and_nothing_of_base(catalog):
    catalog.identity("{}")
    me = catalog.load()
    assert (me.name, me.display_name, me.tool_discovery, me.bag_grant) == ("me", "me", "barry", "session")
    assert (me.bags, me.traits, me.ancestors) == ({}, {}, [])
    assert [bound.name for bound in catalog.resolve().policy.bounds] == ["barry-self"]
    assert describe_identity(catalog.library, me).bounds == ["barry-self"]
    assert list(catalog.bounds(bounds=("readonly",))) == ["readonly"]


@pytest.mark.parametrize("parent", ["base", "barry"])
def test_a_child_of_base(catalog, parent):
    catalog.identity(f"inherits: {parent}")
    me = catalog.load()
    assert (me.tool_discovery, me.ancestors, me.traits["coding"]) == ("provider", ["base"], True)
    assert catalog.bounds() == {}


def test_an_id_survives_a_new_name_and_a_derived_one_does_not(catalog):
    ids = []
    for text in ("name: a\nid: 7", "name: b\nid: 7", "name: a", "name: b"):
        catalog.identity(text)
        ids.append(catalog.load(text[6]).id)
    assert ids[:2] == [7, 7]
    assert ids[2] != ids[3]
    assert all(0 < id < 2**53 for id in ids)


def test_doctor_notices_a_copied_id(catalog):
    catalog.identity("id: 7")
    catalog.identity("id: 7", "copy")
    [warning] = inspect_identity(catalog.library, catalog.selection()).warnings
    assert "`copy` has the same `id`, 7" in warning


def test_the_older_file_name_is_read_and_the_newer_preferred(catalog):
    catalog.write("home/identities/me/barry.yaml", "vault: old")
    assert catalog.load().vault == "old"
    catalog.identity("vault: new")
    assert catalog.load().vault == "new"


def test_what_is_personal_is_not_inherited(catalog):
    me = family(catalog, "id: 7\ndisplayName: P\naliases: [p]\nvault: v", "")
    assert (me.display_name, me.aliases, me.vault) == ("me", [], None)
    assert me.id != 7


def test_other_keys_are_inherited_or_replaced_whole(catalog):
    parent = "ui: web\nbag_grant: identity\ngithub: {installationId: 5}\nstatus_notify: {tool: a, target: x}"
    me = family(catalog, parent, "status_notify: {target: ignored}")
    assert (me.ui, me.bag_grant, me.github.installation_id, me.status_notify.target) == ("web", "identity", 5, "x")
    me = family(catalog, parent, "ui: none\nbag_grant: session\nstatus_notify: {tool: b}")
    assert (me.ui, me.bag_grant, me.status_notify.tool) == ("none", "session", "b")
    assert not me.status_notify.target


def test_secrets_combine_and_keep_the_folder_that_declares_them(catalog):
    me = family(
        catalog,
        "secrets: {A: {in: .env, key: OTHER}, B: {in: vault, item: i, field: notes}}",
        "secrets: {B: {in: keychain, item: j, account: k}}",
    )
    secrets = {name: (it.reference.source, it.reference.field, it.folder.name) for name, it in me.secrets.items()}
    assert secrets == {"A": (".env", None, "parent"), "B": ("keychain", None, "me")}


def test_the_settings_of_one_bag_merge(catalog):
    me = family(
        catalog,
        "bags: [a, m: {extensions: [x], tools: [t: deferred, u: disabled], store: {engine: sqlite, filepath: /p}}]",
        "bags: [m: {extensions: [y, x], tools: {t: enabled}, stores: {default: {url: sqlite:///u}}}, b]",
    )
    assert list(me.bags) == ["a", "m", "b"]
    assert (me.bags["m"].extensions, me.bags["m"].visibility()) == (["x", "y"], {"t": "enabled", "u": "disabled"})
    assert me.bags["m"].stores == {"default": StoreOptions(engine="sqlite", url="sqlite:///u")}


def test_a_child_may_make_a_trait_optional_but_never_a_bound(catalog):
    family(catalog, "inherits: base\nbounds: [readonly]", "traits: [coding: {optional: true}]\nbounds: [safe-git]")
    assert "coding" not in catalog.resolve().policy.traits
    assert list(catalog.bounds()) == ["readonly", "safe-git"]
    catalog.identity("inherits: parent\nbounds: [readonly: {optional: true}]")
    assert list(catalog.bounds()) == ["readonly"]
    assert catalog.warnings() == ["me/identity.yaml:2: `readonly` is required already, and can't be made optional."]


def test_a_parents_optional_definition_can_be_required(catalog):
    family(catalog, "bounds: [b: {description: d, optional: true, deniedTools: [Bash]}]", "bounds: [b]")
    assert (catalog.bounds("parent"), catalog.bounds()) == ({}, {"b": {"deniedTools": ["Bash"]}})


ADAPTERS = {
    "one is the default": ("", "adapters: {codex: }", "codex"),
    "an alias is rewritten": ("", "adapters: {claude: {default: true}, pi: }", "claude-code"),
    "the default is inherited": ("adapters: {codex: }", "adapters: {pi: {model: m}}", "codex"),
    "a child's default wins": ("adapters: {codex: {default: true}}", "adapters: {pi: {default: true}}", "pi"),
    "none": ("", "", "claude-code"),
}


@pytest.mark.parametrize(("parent", "child", "harness"), ADAPTERS.values(), ids=list(ADAPTERS))
def test_the_default_harness(catalog, parent, child, harness):
    family(catalog, parent, child)
    assert catalog.resolve().harness == harness


def test_adapter_settings_merge(catalog):
    me = family(catalog, "adapters: {claude: {model: a, mode: guest}}", "adapters: {claude-code: {model: b}}")
    assert settings_of(me.adapters["claude-code"]) == {"model": "b", "mode": "guest"}


def test_a_retired_model_is_for_the_inherited_harness(catalog):
    me = family(catalog, "adapters: {codex: }", "default_model: m")
    assert {name: adapter.model for name, adapter in me.adapters.items()} == {"codex": "m"}


def test_retired_rules_combine_and_warn(catalog):
    family(catalog, "scope: {deniedAccess: [write]}", "bound: {deniedTools: [Bash]}\nscope: {deniedTools: [Read]}")
    assert catalog.bounds() == {"me-rules": {"deniedTools": ["Bash"]}, "parent-rules": {"deniedAccess": ["write"]}}
    assert [warning.partition(" is retired")[0] for warning in catalog.warnings()] == [
        "parent/identity.yaml:1: `scope`",
        "me/identity.yaml:2: `bound`",
        "me/identity.yaml:3: `scope`",
    ]


def test_blocks_packs_nothing_and_says_so(catalog):
    catalog.identity("blocks: [files]")
    assert catalog.load().bags == {}
    assert "no bags are read" in catalog.warnings()[0]


REFUSED = {
    "missing parent": ("inherits: parnet", "there is no identity `parnet`. Did you mean `parent`?"),
    "own parent": ("inherits: me", "cycle: me → me"),
    "reserved alias": ("aliases: [barry]", "`barry` belongs to Barry's base identity"),
    "two defaults": ("adapters: {pi: {default: true}, codex: {default: true}}", "keep one"),
    "no default": ("adapters: {pi: , codex: }", "set `default: true` on one"),
    "default withdrawn": ("{inherits: parent, adapters: {pi: {default: false}, codex: }}", "set `default: true`"),
    "unknown harness": ("adapters: {codx: }", "Choose from `claude-code`, `codex`"),
    "folders in braces": ("bounds: [{a: {description: No, files: {deny: ['{a/b,c}']}}}]", "a pattern for each"),
    "unknown bag": ("bags: [filez]", "Did you mean `files`?"),
    "unknown extension": ("bags: [files: {extensions: [x]}]", "`files` has no extension `x`"),
    "unknown bound": ("bounds: [read-only]", "Did you mean `readonly`?"),
    "unknown optional bound": ("bounds: [read-only: {optional: true}]", "Did you mean `readonly`?"),
    "unknown trait": ("traits: [nothing]", "Pack the bag that declares it"),
    "unknown bound of a trait": ("traits: [t: {description: d, optional: true, bounds: [zzz]}]", "no bound `zzz`"),
    "base's bound redefined": ("bounds: [readonly: {description: d}]", "give this one a new name"),
    "barry-self redefined": ("bounds: [barry-self: {description: d}]", "give this one a new name"),
    "base's trait redefined": ("traits: [coding: {description: d}]", "give this one a new name"),
    "parent's bound redefined": ("{inherits: parent, bounds: [b: {description: d}]}", "give this one a new name"),
    "bag's trait redefined": ("{bags: [files], traits: [files: {description: d}]}", "give this one a new name"),
    "qualified definition": ("traits: ['a:b': {description: d}]", "bare name"),
}


@pytest.mark.parametrize(("text", "words"), REFUSED.values(), ids=list(REFUSED))
def test_a_refusal_names_the_line_and_the_fix(catalog, text, words):
    catalog.identity("adapters: {pi: }\nbounds: [b: {description: d, deniedTools: [Bash]}]", "parent")
    catalog.identity(f"# first line\n{text}")
    refusal = catalog.refusal()
    assert refusal.startswith("me/identity.yaml:2: ")
    assert words in refusal


@pytest.mark.parametrize("name", ["base", "barry"])
def test_no_file_can_take_a_reserved_name(catalog, name):
    path = catalog.identity(f"name: {name}\nvault: v")
    assert catalog.load(name).vault is None
    with pytest.raises(Exception, match="belongs to Barry's base identity"):
        catalog.library.identity_at(path)


def test_a_cycle_is_spelled_out(catalog):
    for name, parent in (("me", "a"), ("a", "b"), ("b", "a")):
        catalog.identity(f"inherits: {parent}", name)
    assert catalog.refusal() == "b/identity.yaml:1: inheritance forms a cycle: a → b → a."


def test_two_files_with_one_name(catalog):
    catalog.identity("{}")
    catalog.identity("name: me", "other")
    assert "rename one" in catalog.refusal()


def test_the_depth_limit(catalog):
    for level in range(1, 34):
        catalog.identity(f"inherits: i{level - 1}" if level > 1 else "bounds: [readonly]", f"i{level}")
    assert list(catalog.bounds("i32")) == ["readonly"]
    assert "limit of 32" in catalog.refusal("i33")


def test_additions_to_base_reach_only_its_children(catalog):
    catalog.bag("team", "bounds: {b: {description: d, bound: {deniedTools: [Bash]}}}")
    catalog.identity("bags: [team]\ntraits: [t: {description: d, bounds: [team:b]}]", "base")
    catalog.identity("inherits: base")
    catalog.identity("{}", "loner")
    assert (list(catalog.bounds()), list(catalog.bounds("loner"))) == (["team:b"], [])


def test_base_has_no_parent(catalog):
    catalog.identity("inherits: me", "base")
    assert catalog.refusal("base") == "base/identity.yaml:1: the base identity has no parent; remove `inherits`."


OWN_BOUND = "bounds: [ask-irreversible: {description: Mine, shell: {deny: [ls]}}]"


@pytest.mark.parametrize(
    ("owner", "child"),
    [("me", "inherits: base"), ("me", ""), ("parent", "inherits: parent"), ("base", "inherits: base")],
)
def test_an_own_bound_wins_over_one_that_was_shipped_later(catalog, owner, child):
    catalog.identity(child or "{}")
    catalog.identity(f"{child if owner == 'me' else ''}\n{OWN_BOUND}", owner)
    assert catalog.bounds() == {"ask-irreversible": {"shell.deny": ["ls"]}}


@pytest.mark.parametrize("parent", [OWN_BOUND, "bounds: [ask-irreversible]"])
def test_a_child_cannot_replace_such_a_bound_of_its_parent(catalog, parent):
    catalog.identity(f"inherits: base\n{parent}", "parent")
    catalog.identity(f"inherits: parent\n{OWN_BOUND}")
    assert "exists already" in catalog.refusal()
