"""Words a bound's decision for the agent, in two lines: what was stopped and by which bound, and what to do about it.

The decision's own reason also gives each rule's file and line, for `policy check`, the audit and the console.
"""

import os
import shlex
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from barry.policy.decide import CompiledPolicy
from barry.policy.findings import decision_from, explained, first_of_each_bound, quote
from barry.policy.guards import Target
from barry.protocol.policy import OF_THE_REPOSITORY, OTHER_IDENTITIES, SELF_BOUND, Bound, Decision, Finding, Policy
from barry.system.paths import is_within


def in_two_lines(
    decision: Decision, compiled: CompiledPolicy, selected_bounds: Collection[str], files: Sequence[Target]
) -> Decision:
    findings = [it for it in decision.findings if it.bound in compiled.descriptions]
    if not findings:
        return decision
    # What follows the bounds' own words, such as that the user refused, is kept.
    sequel = decision.reason.removeprefix(decision_from(findings, compiled.descriptions).reason)
    what = " ".join(explained(replace(it, origin="")) for it in first_of_each_bound(findings))
    advice = [
        f"{text.strip().rstrip('.')}."
        for it in first_of_each_bound(findings)
        if (text := compiled.descriptions[it.bound])
    ]
    if findings[0].verdict == "deny":
        advice += filter(None, [_remedy(findings[0], compiled.policy, selected_bounds, files)])
    lines = (what + (sequel if sequel != decision.reason else ""), " ".join(advice))
    return replace(decision, reason="\n".join(" ".join(line.splitlines()) for line in lines if line))


def _remedy(finding: Finding, policy: Policy, selected_bounds: Collection[str], files: Sequence[Target]) -> str | None:
    """None for Barry's own bounds, which nothing lifts, and for a harness's limits, which only its own settings do."""
    bound = next((it for it in policy.bounds if it.name == finding.bound), None)
    if not bound or bound.name in (SELF_BOUND, OTHER_IDENTITIES) or bound.spares_other_bags:
        return None
    if folder := _folder_to_allow(finding, bound, files, policy.user_home):
        return f"The user can allow it, from the next session on, with `barry allow --write {shlex.quote(folder)}`."
    if bound.name in selected_bounds and policy.run:
        return "This run's action, schedule or command line names the bound, and only the user can change that."
    if bound.name in selected_bounds:
        return f"The user can allow it by starting `barry` without `--bound {bound.name}`."
    if bound.name.startswith(OF_THE_REPOSITORY):
        return "The repository's .barry-policy.yaml has this bound, and only the user can change it."
    if ":" in bound.name or "+" in bound.name:
        return "A bag or a trait brings this bound, and `barry policy show` tells the user which."
    return f"The user can lift the bound with `barry identity bound unset {bound.name}`."


def _folder_to_allow(finding: Finding, bound: Bound, files: Sequence[Target], home: str) -> str | None:
    """Never one that holds the home folder. There, the path may be a folder that is yet to be made."""
    if finding.rule != "files.writable" or not bound.opens_the_workspace:
        return None
    path = next(
        (it.paths[-1] for it in files if it.use.access == "write" and quote(it.paths[0]) in finding.matched), ""
    )
    folder = path if os.path.isdir(path) else os.path.dirname(path)
    folder = path if is_within(home, folder) and not os.path.exists(path) else folder
    return folder if folder.isprintable() and not is_within(home, folder) else None
