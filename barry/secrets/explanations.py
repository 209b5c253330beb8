"""Tells the agent why a stand-in didn't work, and how the user can change that."""

import re
import shlex
from collections.abc import Iterable, Sequence

from barry.policy.findings import quote
from barry.policy.hosts import parse_host
from barry.policy.secrets.formats import LOGINS
from barry.policy.secrets.recognition import IN_A_COMMENT
from barry.protocol.keeper import Swap
from barry.protocol.policy import Decision, NetworkUse
from barry.secrets.swapping import is_for
from barry.wording import first_few

_FAILED_LOGIN = re.compile(
    r"(?i)\b(?:HTTP|status|error|code)\W{0,3}(?:[\d.]+ )?40[13]\b|\bE401\b|401 Unauthorized|bad credentials"
    r"|authenti\w+ (?:failed|error)|access denied for user|WRONGPASS|InvalidClientTokenId|SignatureDoesNotMatch"
    r"|(?:invalid|incorrect)[ _-](?:x-)?(?:api[ _-]?key|token|password|signature|credentials)"
)
_NAMED = 5


def misdirected(swaps: Sequence[Swap], host: str) -> Decision:
    name = swaps[0].name
    what = f"Denied by Barry: {quote(name)} is a stand-in here, and {quote(host)} is not one of its hosts"
    command = f"barry allow --secret {shlex.quote(name)} --host {shlex.quote(host)}"
    remedy = f"The user can allow it, from the next session on, with `{command}`"
    if name in LOGINS and not swaps[0].hosts:
        remedy += f", or with `logins: [{name}]` in identity.yaml"
    return Decision("deny", f"{what}, so it arrived there unchanged.\n{remedy}.")


def misplaced(swap: Swap, host: str, place: str) -> Decision:
    return Decision(
        "deny",
        f"Denied by Barry: {quote(swap.name)} is a stand-in here, and is swapped only in a header or a query, so it "
        f"arrived at {quote(host)} unchanged in the request's {place}.\nThe user can give programs the real value, "
        f"from the next session on, with `barry allow --secret {shlex.quote(swap.name)}`.",
    )


def explain_stand_ins(
    swaps: Iterable[Swap], command: str, hosts: Iterable[NetworkUse], output: str
) -> tuple[str, Decision] | None:
    """For a command that has run, where the proxy couldn't look: a subject for the audit, and what to say."""
    hidden = [swap for swap in swaps if swap.stand_in != swap.real and swap.name != IN_A_COMMENT]
    hidden = [it for it in hidden if not it.is_another_projects or it.stand_in in command + output]
    used = [it for it in hidden if it.stand_in in command or re.search(rf"\$\{{?{re.escape(it.name)}\b", command)]
    stand_ins = {it.stand_in for it in used}
    equals = [it for it in hidden if it.stand_in in stand_ins]
    for use in hosts:
        host = parse_host(use.host or "")
        if host and used and not any(is_for(it, host, use.port, is_secure=use.port != 80) for it in equals):
            return f"{used[0].name} to {use.host}", misdirected(used, use.host or "")
    if not _FAILED_LOGIN.search(output):
        return None
    suspects = used or [it for it in hidden if it.stand_in in output] or [it for it in hidden if not it.hosts]
    if not (names := list(dict.fromkeys(swap.name for swap in suspects))):
        return None
    name = shlex.quote(names[0]) if len(names) == 1 else "NAME"
    return ", ".join(names), Decision(
        "deny",
        f"Barry gives this session stand-ins for {first_few([*map(quote, names)], _NAMED)}, which may be why a login "
        "failed. A stand-in works only in a header or a query, at its secret's own hosts.\n"
        f"The user can name a host with `barry allow --secret {name} --host HOST`, or give programs the real value "
        f"with `barry allow --secret {name}`.",
    )


def withheld_from_git(host: str) -> str:
    return (
        f"Denied by Barry: git's credential for {quote(host)} was withheld, since no stand-in would work there.\n"
        f"The user can allow it, from the next session on, with `barry allow --secret git --host {shlex.quote(host)}`."
    )
