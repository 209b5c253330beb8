"""Compares the limits of two sessions.

A new session names the limits that the last one had and it lacks, which is the only sign of a manifest that was cut
off between two lines. And a session may read another's transcript only if that one had all of its limits.
"""

import hashlib
import json
import re
from collections.abc import Iterator

from barry.policy.patterns import split_pattern
from barry.protocol.policy import SELF_BOUND, Bound, Policy
from barry.protocol.resolver import Selection
from barry.wording import first_few

_SHIPPED_ORIGIN = re.compile(r"/(shipped_)?bags/identity\.yaml:\d+\Z")
_AMENDED_ORIGIN = re.compile(r"(?<!bags)/identity\.ya?ml:\d+\Z")
_ALLOW_LISTS = ("files.writable", "shell.allow", "network.allow")
_RULES_NAMED = 3


def origin_of_workspace(selection: Selection) -> str:
    """A worktree is new with each session, so it counts as the place in the checkout that it was made from."""
    if not selection.checkouts:
        return selection.workspace
    return selection.checkouts[-1] + selection.workspace.removeprefix(selection.checkouts[0])


def describe_dropped(before: Policy | None, now: Policy) -> str:
    dropped = dropped_limits(before, now) if before else []
    return f"{'; '.join(dropped)} (which this identity's last session here had)" if dropped else ""


def changed_bounds(before: Policy, now: Policy, *, with_the_same_options: bool) -> dict[str, str]:
    """For the audit, the bounds that were edited between two sessions, each with the change.

    One that has come or gone counts only if no option of the command line can explain that.
    """
    earlier, later = (
        {it.name: _terms_of(it) for it in (*each.bounds, *each.warning_bounds) if not it.spares_other_bags}
        for each in (before, now)
    )
    changes = {}
    for name in earlier.keys() & later.keys():
        differences = (("gained", later[name] - earlier[name]), ("lost", earlier[name] - later[name]))
        if parts := [f"{verb} {first_few(sorted(terms), _RULES_NAMED)}" for verb, terms in differences if terms]:
            changes[name] = f"Since the last session here, it {' and '.join(parts)}."
    for name in earlier.keys() ^ later.keys() if with_the_same_options else ():
        changes[name] = f"Since the last session here, it was {'added' if name in later else 'removed'}."
    return dict(sorted(changes.items()))


def _terms_of(bound: Bound) -> set[str]:
    """Of a shipped bound, only what the user has added with `amend`."""
    rules = ((field, rule) for field, rules in bound.rules.items() for rule in rules)
    is_shipped = _is_shipped(bound)
    own = (f"{field}: {it.text}" for field, it in rules if not is_shipped or _AMENDED_ORIGIN.search(it.origin))
    return {*own, f"mode: {bound.mode}"}


def dropped_limits(before: Policy, now: Policy) -> list[str]:
    """Whole bounds, then rules of the bounds that remain, then hooks that can deny."""
    kept = {bound.name: bound for bound in now.bounds}
    # A bound that stands in for a harness's own sandbox comes and goes with the harness and its mode.
    earlier = [bound for bound in before.bounds if bound.name != SELF_BOUND and not bound.spares_other_bags]
    dropped = [f"`{bound.name}`" for bound in earlier if bound.name not in kept]
    for bound in (bound for bound in earlier if bound.name in kept and not _is_shipped(bound, kept[bound.name])):
        if rules := list(_dropped_rules(bound, kept[bound.name])):
            quoted = [f"`{rule}`" for rule in rules]
            dropped.append(f"{first_few(quoted, _RULES_NAMED)} from `{bound.name}`")
    return dropped + sorted(_denying_hooks(before) - _denying_hooks(now))


def _is_shipped(*editions: Bound) -> bool:
    """A new release may spell a shipped bound's rules otherwise, and no edit of the user's has dropped them."""
    return all(_SHIPPED_ORIGIN.search(bound.origin) for bound in editions)


def _dropped_rules(before: Bound, now: Bound) -> Iterator[str]:
    for field, rules in before.rules.items():
        if field in _ALLOW_LISTS:  # a shorter list is stricter, and only no list at all is looser
            yield from [field] if field not in now.rules else []
        elif not field.startswith(("files.except", "shell.except")):
            kept = {rule.text for rule in now.rules.get(field, ())}
            yield from (f"{field}: {rule.text}" for rule in rules if rule.text not in kept)


def _denying_hooks(policy: Policy) -> set[str]:
    return {
        f"the {hook.event} hook `{hook.run}` of `{bag.name}`"
        for bag in policy.bags
        for hook in bag.hooks
        if hook.event in ("before-tool", "session-start")
    }


def limits_of(policy: Policy) -> list[str]:
    """A digest of each bound's rules. A bound's name won't do, since its rules can change between sessions."""
    bounds = [bound for bound in policy.bounds if bound.name != SELF_BOUND]
    confined = [bound for bound in bounds if policy.sandboxed and bound.sandbox != "off"]
    return [*(_digest(it, policy) for it in bounds), *(f"{_digest(it, policy)} in a sandbox" for it in confined)]


def _digest(bound: Bound, policy: Policy) -> str:
    # A relative pattern names other files in another workspace.
    places = {"workspace": [policy.workspace], "~": [policy.user_home]}
    rules = {
        field: [(rule.text, split_pattern(rule.text, places)[0] if field == "files.deny" else None) for rule in rules]
        for field, rules in bound.rules.items()
    }
    return hashlib.sha256(json.dumps(rules, sort_keys=True).encode()).hexdigest()
