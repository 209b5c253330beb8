import pytest

from barry.catalog.descriptions import list_definitions
from barry.catalog.inspection import inspect_bag
from barry.home import INSTALLATION

NO_SHELL = "{description: d, bound: {deniedTools: [Bash]}}"


def traits_of(catalog, bag):
    return [trait.name for trait, _ in list_definitions(catalog.library, "me").traits if trait.bag == bag]


def test_packing_offers_two_automatic_traits(catalog):
    catalog.bag("a", tools=True)
    catalog.identity("bags: [a]")
    assert (traits_of(catalog, "a"), catalog.grants()) == (["a", "a:read"], set())
    assert catalog.grants("a") == catalog.grants("a:read") == {("a", "readwrite")}
    assert (catalog.bounds(traits=("a",)), list(catalog.bounds(traits=("a:read",)))) == ({}, ["readonly"])


def test_skills_earn_automatic_traits_and_policy_alone_does_not(catalog):
    catalog.bag("a", skills=["s"])
    catalog.bag("p", f"bounds: {{b: {NO_SHELL}}}")
    catalog.identity("bags: [a, p]")
    assert (traits_of(catalog, "a"), traits_of(catalog, "p")) == (["a", "a:read"], [])


def test_composition_absorbs_at_any_depth_and_requiring_does_not(catalog):
    catalog.bag("a", "bags: [b]\nrequires: [r]")
    catalog.bag("b", "bags: [c]", tools=True)
    catalog.bag("c", skills=["s"])
    catalog.bag("c/x", tools=True)
    catalog.bag("r", tools=True)
    catalog.identity("bags: [a, c: {extensions: [x]}]")
    assert catalog.grants("a") == {("b", "readwrite"), ("c", "readwrite")}
    assert [trait.skills for trait in catalog.resolve(traits=("a",)).traits] == [("s",)]
    assert "no trait `r`" in catalog.refusal(traits=("r",))


def test_declared_traits_replace_the_automatic_ones(catalog):
    catalog.bag("a", "bags: [files]\ntraits: {a: {description: d, bags: [a]}}", tools=True)
    catalog.bag("b", "traits: {read: {description: d, bags: [b]}}", tools=True)
    catalog.identity("bags: [a, b]")
    assert catalog.grants("a") == catalog.grants("a:read") == {("a", "read")}
    assert (catalog.grants("b:read"), catalog.bounds(traits=("b:read",))) == ({("b", "read")}, {})


@pytest.mark.parametrize(("written", "access"), [("", "read"), ("read", "read"), ("write", "readwrite")])
def test_the_access_of_an_inline_trait(catalog, written, access):
    catalog.identity(
        f"bags: [coding]\ntraits: [t: {{description: d, bags: [coding], {written and f'access: {written}'}}}]"
    )
    assert catalog.grants("t") == {("files", access), ("bash", access)}


def test_names_are_qualified_and_a_bags_own_come_first(catalog):
    catalog.bag("other", f"traits: {{t: {{description: d, bags: [x]}}}}\nbounds: {{b: {NO_SHELL}}}")
    catalog.bag(
        "a",
        f"""
        bounds: {{safe-git: {NO_SHELL}, "a:b": {NO_SHELL}}}
        traits:
          t: {{description: d, includes: [u, other:t, read], bounds: [safe-git, b, other:b, no-network]}}
          u: {{description: d, includes: [t], bound: {{deniedTools: [Read]}}}}
        """,
        tools=True,
    )
    catalog.identity("bags: [a, other]\ntraits: [a:t]")
    assert catalog.resolve().policy.traits == ("a", "a:read", "a:t", "a:u", "other:t")
    assert list(catalog.bounds()) == ["a:b", "a:safe-git", "a:u+bound", "no-network", "other:b", "readonly"]
    assert "Did you mean `a:u`?" in catalog.refusal(traits=("u",))


def test_a_variant_is_a_bags_trait(catalog):
    catalog.identity("inherits: base\ntraits: [bash:no-bash]")
    assert list(catalog.bounds().values()) == [{"deniedTools": ["Bash"]}]


@pytest.mark.parametrize(("value", "grants"), [("identity", {("a", "readwrite")}), ("session", set()), ("all", set())])
def test_bag_grant_applies_even_with_no_traits(catalog, value, grants):
    catalog.bag("a", tools=True)
    catalog.bag("p")
    catalog.identity(f"bags: [a, p]\nbag_grant: {value}")
    assert catalog.grants() == grants
    assert bool(catalog.warnings()) == (value == "all")


def test_enforce_holds_through_composition_and_inheritance_but_not_requires(catalog):
    catalog.bag("p", f"bounds: {{b: {NO_SHELL}}}\nenforce: [b, safe-git]")
    catalog.bag("outer", "bags: [p]")
    catalog.bag("needs", "requires: [p]")
    catalog.identity("bags: [outer]", "parent")
    catalog.identity("inherits: parent\nbounds: [p:b: {optional: true}]")
    catalog.identity("bags: [needs]", "other")
    assert list(catalog.bounds(default_traits=False)) == ["p:b", "safe-git"]
    assert catalog.resolve().bound_sources["p:b"] == "bag p"
    assert (catalog.bounds("other"), list(catalog.bounds("other", bounds=("p:b",)))) == ({}, ["p:b"])


@pytest.mark.parametrize("relation", ["bags", "requires"])
def test_constants_cross_bags_and_rules_point_at_their_definition(catalog, relation):
    catalog.bag("lists", "constants:\n  key: '*.pem'\n  keys: [{constant: key}]")
    catalog.bag(
        "a",
        f"""
        {relation}: [lists]
        constants: {{key: unrelated}}
        bounds: {{b: {{description: d, bound: {{files: {{deny: {{constant: "lists:keys"}}}}}}}}}}
        """,
    )
    catalog.identity("bags: [a]\nbounds: [a:b]")
    [rule] = catalog.resolve().policy.bounds[0].rules["files.deny"]
    assert (rule.text, catalog.short(rule.origin)) == ("*.pem", "lists/bag.yaml:3")


DOUBLING = ", ".join(f"c{n}: [{{constant: c{n + 1}}}, {{constant: c{n + 1}}}]" for n in range(25))
REFUSED = {
    "unknown constant": ("constants: {keys: []}\nenforce: {constant: key}", 3, "Did you mean `keys`?"),
    "constant with a neighbour": ("constants: {k: []}\nenforce: {constant: k, and: x}", 3, "remove `and`"),
    "constant of a stranger": ("enforce: {constant: 'files:k'}", 2, "list it under `requires`"),
    "constant of the wrong shape": ("constants: {k: [x]}\nenforce: [{constant: k}]", 3, "takes text, not a list"),
    "constants in a circle": ("constants: {a: {constant: b}, b: {constant: a}}", 2, "circle"),
    "constants that explode": (f"constants: {{{DOUBLING}, c25: x}}", 2, "expand too far"),
    "unknown enforced bound": ("enforce: [no-secret]", 2, "Did you mean `no-secrets`?"),
    "composes itself": ("bags: [a]", 2, "cycle: a → a"),
    "composes a missing bag": ("bags: [zzz]", 2, "`barry install PATH`"),
    "requires a missing bag": ("requires: [zzz]", 2, "`barry install PATH`"),
    "missing tools file": ("tools: gone.py", 2, "`tools` names `gone.py`"),
    "trait with an unknown bound": ("traits:\n  t: {description: d, bounds: [zzz]}", 3, "no bound `zzz`"),
    "trait with an unknown trait": ("traits:\n  t: {description: d, includes: [zzz]}", 3, "no trait `zzz`"),
}


@pytest.mark.parametrize(("text", "line", "words"), REFUSED.values(), ids=list(REFUSED))
def test_a_broken_bag_refuses_the_session(catalog, text, line, words):
    catalog.bag("a", text)
    catalog.identity("bags: [a]")
    refusal = catalog.refusal(traits=("a:t",) * text.startswith("traits"))
    assert refusal.startswith(f"a/bag.yaml:{line}: ")
    assert words in refusal


def test_bag_check_gathers_every_problem(catalog):
    catalog.bag("a", "enforce: [x]\ntraits:\n  a: {description: d, bounds: [y], bags: [nobody], bound: }")
    catalog.write("bags/a/actions/go/action.yaml", "name: go")
    inspection = inspect_bag(catalog.library, "a", catalog.selection("base"))
    places = [catalog.short(problem).partition(": ")[0] for problem in inspection.problems]
    assert places == ["a/bag.yaml:4", "a/bag.yaml:2", "a/actions/go/action.yaml:1"]
    assert ["`nobody`" in inspection.warnings[0], "restricts nothing" in inspection.warnings[1]] == [True, True]


def test_a_broken_action_is_reported_once_even_if_a_schedule_runs_it(catalog):
    catalog.bag("a", "enforce: [x]\nschedules: {s: {every: 1h, action: go}}")
    catalog.write("bags/a/actions/go/action.yaml", "name: go")
    problems = inspect_bag(catalog.library, "a", catalog.selection("base")).problems
    assert [catalog.short(it).partition(": ")[0] for it in problems] == ["a/bag.yaml:2", "a/actions/go/action.yaml:1"]


def test_a_grant_of_an_unpacked_bag_warns(catalog):
    catalog.identity("traits: [t: {description: d, bags: [octo]}]")
    [warning] = catalog.warnings()
    assert warning.startswith("me/identity.yaml:1: ")
    assert "`barry pack octo`" in warning


WARNINGS = {
    "": "restricts nothing",
    "files: {deny: []}": "restricts nothing",
    "network: {denyWrite: false}": "restricts nothing",
    "files: {except: [x]}": "restricts nothing",
    "files: {except: [x], writable: [y]}": "lifts only its own",
    "deniedTools: [Bassh]": "Did you mean `Bash`?",
    "askTools: ['file:write']": "Did you mean `files:write`?",
    "deniedTools: [files]": "Did you mean `files:*`?",
    "deniedTools: [bash, WebFetch, 'files:*', 'github:x', read_all]": None,
    "network: {allow: []}": None,
    "sandbox: required": None,
}


@pytest.mark.parametrize(("rules", "words"), WARNINGS.items())
def test_a_bound_never_restricts_nothing_in_silence(catalog, rules, words):
    catalog.identity(f"inherits: base\nbounds: [b: {{description: d, {rules}}}]")
    warnings = catalog.warnings()
    assert [it.startswith("me/identity.yaml:2: ") and words in it for it in warnings] == [True] * bool(words)


def test_no_shipped_bound_gets_a_warning(catalog):
    assert catalog.warnings("base", bounds=tuple(catalog.load("base").bounds)) == []


def test_the_example_policy_bag(catalog):
    for name in ("octo", "review-policy"):
        text = (INSTALLATION / "examples" / name / "bag.yaml").read_text()
        catalog.write(catalog.bag(name, tools=True) / "bag.yaml", text)
    catalog.identity("bags: [octo, review-policy]")
    assert catalog.grants("review-policy:reviewer") == {("octo", "read")}
    assert list(catalog.bounds(traits=("review-policy:reviewer",))) == ["readonly", "review-policy:no-credentials"]


def test_the_limit_on_composition(catalog):
    for level in range(1, 34):
        catalog.bag(f"b{level}", f"bags: [b{level - 1}]" * (level > 1), tools=level == 1)
    catalog.identity("bags: [b32]")
    assert catalog.grants("b32") == {("b1", "readwrite")}
    for bags in ("b33", "b20, b33", "b33, b20"):
        catalog.identity(f"bags: [{bags}]")
        assert "limit of 32" in catalog.refusal()


def test_the_limit_on_rules(catalog):
    def size():
        return sum(len(rules) for bound in catalog.resolve().policy.bounds for rules in bound.rules.values())

    def with_rules(count):
        catalog.identity(f"bags: [a]\nbounds: [rest: {{description: d, deniedTools: {['x'] * count}}}]")

    rules = ", ".join(f"R{n}" for n in range(24_950))
    lists = "{deniedTools: {constant: r}, askTools: {constant: r}, files: {deny: {constant: r}, except: {constant: r}}}"
    catalog.bag("a", f"constants: {{r: [{rules}]}}\nenforce: [b]\nbounds: {{b: {{description: d, bound: {lists}}}}}")
    with_rules(0)
    with_rules(room := 100_000 - size())
    assert size() == 100_000
    with_rules(room + 1)
    assert catalog.refusal().startswith("a/bag.yaml:4: this policy has more rules than the limit of 100,000")
