"""What a session that another session starts may be: never more than its parent."""

from pathlib import Path

from msgspec.structs import replace

from barry.protocol.messages import Refusal
from barry.protocol.policy import Policy
from barry.protocol.resolver import ResolvedPolicy, Selection
from barry.protocol.sessions import Launch


def child_selection(requested: Selection, parent: Selection) -> Selection:
    """The child chooses traits and further bounds. All else is its parent's."""
    if requested.identity != parent.identity:
        raise Refusal(f"a session can start a child only as its own identity, `{parent.identity}`.")
    if not Path(requested.workspace).is_relative_to(parent.workspace):
        raise Refusal(f"a session can start a child only in its own workspace, {parent.workspace}.")
    if requested.edit_bag not in (None, parent.edit_bag):
        raise Refusal("a session can't let a child edit a bag that it can't edit itself.")
    return replace(parent, traits=requested.traits, default_traits=requested.default_traits, bounds=requested.bounds)


def child_launch(requested: Launch, parent: Launch) -> Launch:
    if requested.endpoint not in (None, parent.endpoint):
        raise Refusal("a session can start a child only on its own endpoint.")
    if (requested.mode == "guest" and parent.mode != "guest") or requested.allow_unenforced > parent.allow_unenforced:
        raise Refusal("a session can't start a child that is less enforced than itself.")
    return replace(requested, endpoint=parent.endpoint)


def within_parent(resolved: ResolvedPolicy, asked_for: tuple[str, ...], parent: Policy) -> ResolvedPolicy:
    """A default trait that grants more than the parent has is reduced. One that was `asked_for` is refused.

    The parent's bounds are taken as it started with them, whatever the files say now.
    """
    policy, held = resolved.policy, {(grant.namespace, grant.access) for grant in parent.grants}
    grants = []
    for grant in policy.grants:
        if (grant.namespace, "readwrite") in held or (grant.namespace, grant.access) in held:
            grants.append(grant)
        elif grant.trait in asked_for:
            raise Refusal(f"the trait `{grant.trait}` grants more than this session has, so its child can't have it.")
        elif (grant.namespace, "read") in held:
            grants.append(replace(grant, access="read"))
    inherited = {bound.name for bound in parent.bounds}
    bounds = (*parent.bounds, *(bound for bound in policy.bounds if bound.name not in inherited))
    trust = policy.trust if parent.trust.is_given else parent.trust
    return replace(
        resolved,
        policy=replace(
            parent,
            traits=policy.traits,
            grants=tuple(grants),
            bounds=bounds,
            trust=trust,
            warning_bounds=policy.warning_bounds,
        ),
        bound_sources=resolved.bound_sources | dict.fromkeys(inherited, "the parent session"),
    )
