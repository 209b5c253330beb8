"""Names what the bare harness would load, and a session without trust doesn't."""

from contextlib import suppress

from barry.harnesses.other_servers import imported_by_name
from barry.harnesses.repository_parts import nested_instructions, repository_parts
from barry.policy.decide import CompiledPolicy
from barry.protocol.identities import RepositoryPart
from barry.protocol.messages import Refusal
from barry.protocol.policy import Policy, Trust
from barry.wording import first_few, listed

_NAMED = 8
_WITH_TRUST = ("claude-code", "codex", "opencode", "pi")


def left_out(compiled: CompiledPolicy, harness: str) -> list[str]:
    policy = compiled.policy
    if not compiled.restricted or policy.trust.is_given or harness not in _WITH_TRUST:
        return []
    names = []
    with suppress(Refusal):
        parts = repository_parts(policy.workspace, policy.user_home) + nested_instructions(policy.workspace)
        names += [f"`{part.path}`" for part in parts if harness in part.harnesses and not _holds_only_answers(part)]
    missing = [name for name, is_imported in imported_by_name(compiled, harness).items() if not is_imported]
    return names + [f"the MCP server `{name}`" for name in missing]


def _holds_only_answers(part: RepositoryPart) -> bool:
    """The adapter carries those over."""
    return part.path.endswith("settings.local.json") and not part.digest


def describe_trust(compiled: CompiledPolicy, harness: str) -> dict[str, str]:
    """A line for a summary."""
    if names := left_out(compiled, harness):
        return {"left out": f"{first_few(names, _NAMED)} ({remedy_for(compiled.policy.trust)})"}
    return describe_given_trust(compiled.policy) if compiled.restricted else {}


def describe_given_trust(policy: Policy) -> dict[str, str]:
    return {"trusted": "the repository's settings, hooks and MCP servers are loaded"} if policy.trust.is_given else {}


def remedy_for(trust: Trust) -> str:
    if trust.state == "forbidden":
        return f"{listed(trust.causes)} has `trust: never`"
    changed = f"{listed(trust.causes)} has changed; " if trust.causes else ""
    return f"{changed}`barry trust` loads them, and their deny and ask rules hold without it"
