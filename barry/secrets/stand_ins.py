"""Makes a session's stand-ins: random values with the form of its secrets, which only its proxy can exchange."""

import base64
import json
import os
import random
import re
import string
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from urllib.parse import quote, unquote

from msgspec.structs import replace

from barry.policy.globs import NameRules
from barry.policy.secrets.env_files import credentials_for_loopback, with_their_copies
from barry.policy.secrets.guard import variable_patterns
from barry.policy.secrets.names import is_never_a_secret, is_the_desktops
from barry.policy.secrets.recognition import TOKEN_PREFIX, Found, secrets_in_named_value, secrets_in_value
from barry.policy.secrets.well_known import well_known_hosts
from barry.protocol.keeper import Swap
from barry.protocol.policy import Policy
from barry.secrets.masking import PLAIN_WORD

_SHORTEST = 12
"""A shorter stand-in could turn up in a request by chance."""
_KEPT = re.compile(r"-----[A-Z ]+-----|\\x[0-9a-f]{2}|\\.|%[0-9A-Fa-f]{2}|[-_.=/+:~,;@#{}$'\"`\s]", re.DOTALL)
"""What gives a value its form, or means something to the file that holds it."""
_START = re.compile(rf"(?i:(?:bearer|basic|token) )?(?:{TOKEN_PREFIX.pattern})?")
_JWT = re.compile(r"(?P<header>eyJ[\w-]+)\.(?P<claims>eyJ[\w-]+)\.(?P<signature>[\w-]+)")
_random = random.SystemRandom()


def stand_in_for(value: str) -> str:
    """Each letter and digit becomes another of its kind, after any prefix that names the service."""
    if jwt := _JWT.fullmatch(value):
        claims = json.dumps({"sub": _scrambled("a" * max(len(jwt["claims"]) * 3 // 4 - 11, 1))})
        encoded = base64.urlsafe_b64encode(claims.encode()).decode().rstrip("=")
        return f"{jwt['header']}.{encoded}.{_scrambled(jwt['signature'])}"
    if value.isascii() and value.isdigit():  # JSON allows no zero before a number
        return _random.choice("123456789") + _scrambled("0" * (max(len(value), _SHORTEST) - 1))
    start = match[0] if (match := _START.match(value)) and len(match[0]) + 4 < len(value) else ""
    scrambled = _scrambled(value[len(start) :])
    missing = _SHORTEST - len(re.findall("[A-Za-z0-9]", scrambled))
    filler = _scrambled("a" * missing)
    # A strict decoder refuses base64 whose last character has bits to spare.
    return start + filler + re.sub(r"[A-Za-z0-9](?==+\Z)", "A", scrambled)


def _scrambled(text: str) -> str:
    is_hex = re.fullmatch(r"(?i)[a-f-]*+\d[0-9a-f-]*+", text)
    lower = "abcdef" if is_hex else string.ascii_lowercase

    def replaced(match: re.Match[str]) -> str:
        if match["kept"]:
            return match[0]
        if not match[0].isascii():
            return "".join(_random.choices(lower, k=len(os.fsencode(match[0]))))
        return _random.choice(string.digits if match[0].isdigit() else lower.upper() if match[0].isupper() else lower)

    return re.sub(f"(?P<kept>{_KEPT.pattern})|.", replaced, text, flags=re.DOTALL)


def to_mask(swaps: Iterable[Swap]) -> list[dict[str, str]]:
    """As `Mask` takes them. A password such as `postgres` is also a word in code, which must stay readable."""
    return [{swap.name: swap.real} for swap in swaps if not re.fullmatch(f"{PLAIN_WORD}|.{{0,7}}", swap.real)]


class StandIns:
    """All of one session's."""

    def __init__(self, policy: Policy) -> None:
        self._policy, self.is_on = policy, policy.gives_stand_ins
        self._withheld = NameRules([rule for it in policy.bounds for rule in it.rules.get("secrets.deny", ())])
        patterns = [rule for bound in policy.bounds for rule in variable_patterns(bound)]
        self._examined = NameRules(patterns)
        self.named = {*(rule.text for rule in patterns), *policy.secret_hosts}.difference(policy.revealed)
        """The variables that their owner has called secrets, and has not revealed."""
        self._by_value: dict[str, str] = {}
        """Equal secrets have one stand-in, since a project may compare them."""
        self._swaps: dict[tuple[str, str], Swap] = {}
        self._only_masked: dict[tuple[str, str], Swap] = {}
        self._of_other_projects: set[tuple[str, str]] = set()

    @property
    def swaps(self) -> tuple[Swap, ...]:
        swaps = (self._only_masked | self._swaps).items()
        return tuple(
            replace(it, is_another_projects=True) if key in self._of_other_projects else it for key, it in swaps
        )

    def in_variables(
        self, environment: Mapping[str, str], declared: Collection[str], hosts: Mapping[str, str]
    ) -> dict[str, str]:
        """`declared` are the identity's secrets. `hosts` says which host a stored login sends a variable to."""
        self.named |= {name for name in declared if self._examined.matching(name)}.difference(self._policy.revealed)
        local, variables = credentials_for_loopback(environment), dict(environment)
        named = with_their_copies(self.named, environment).union(self._policy.revealed)
        for name, value in environment.items():
            is_examined = bool(self._examined.matching(name)) and not is_never_a_secret(name)
            if not (is_examined or name in self._policy.secret_hosts) or not value:
                continue
            is_exempt = name in local or is_the_desktops(name)
            if is_exempt and name not in named:
                continue
            found = (secrets_in_named_value if name in named else secrets_in_value)(name, value)
            found = [it._replace(hosts=(hosts[name],)) if name in hosts else it for it in found]
            variables[name] = self.in_text(value, found, may_be_used=True, is_escaped=False)
        return variables

    def in_text(
        self, text: str, found: Iterable[Found], *, may_be_used: bool, login: str | None = None, is_escaped: bool = True
    ) -> str:
        """Unless a secret `may_be_used`, it goes only to the hosts that the owner has given for its name."""
        pieces, position = [], 0
        for part in sorted(found):
            if part.start >= position:
                real = text[part.start : part.end]
                part = part._replace(name=login or part.name, hosts=part.hosts if may_be_used else ())
                known = well_known_hosts(part.name, real) if may_be_used and not login else ()
                pieces += [text[position : part.start], self._given(real, part, known, is_escaped=is_escaped)]
                position = part.end
        return "".join([*pieces, text[position:]])

    def in_another_projects_text(self, text: str, found: Iterable[Found]) -> str:
        """A secret that the session has met already stays its own."""
        known = set(self._swaps)
        shown = self.in_text(text, found, may_be_used=False)
        self._of_other_projects |= self._swaps.keys() - known
        return shown

    def note_for_masking(self, name: str, real: str) -> None:
        self._only_masked[name, real] = Swap(name, real, real)

    def _given(self, real: str, part: Found, known_hosts: tuple[str, ...], *, is_escaped: bool) -> str:
        name, policy = part.name, self._policy
        if any(real == swap.stand_in for swap in self._swaps.values()):  # the session has copied a file
            return real
        is_withheld = bool(self._withheld.matching(name))
        if name in policy.revealed and not is_withheld:
            self._swaps[name, real] = Swap(name, real, real)
            return real
        hosts = () if is_withheld else policy.secret_hosts.get(name, ()) + (part.hosts or known_hosts)
        if part.is_base64:
            with suppress(ValueError):
                user, colon, password = base64.b64decode(real, validate=True).decode().partition(":")
                inner = user + colon + self._add(name, password, hosts) if colon else self._add(name, user, hosts)
                return self._add(name, real, hosts, base64.b64encode(inner.encode()).decode())
        if real not in self._by_value and (plain := self._by_value.get(unquote(real))):  # the same secret, in a URL
            self._by_value[real] = quote(plain, safe="")
        stand_in = self._add(name, real, hosts)
        for decode in (unquote, _unescaped) if is_escaped else (unquote,):  # as a program may read it
            if decode(real) != real:
                self._add(name, decode(real), hosts, decode(stand_in))
        return stand_in

    def _add(self, name: str, real: str, hosts: tuple[str, ...], stand_in: str | None = None) -> str:
        stand_in = stand_in or self._by_value.get(real) or stand_in_for(real)
        self._by_value.setdefault(real, stand_in)
        earlier = self._swaps[name, stand_in].hosts if (name, stand_in) in self._swaps else ()
        self._swaps[name, stand_in] = Swap(name, stand_in, real, tuple(dict.fromkeys((*earlier, *hosts))))
        return stand_in


def _unescaped(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        return chr(int(escape[1], 16)) if escape[1] else {"n": "\n", "r": "\r", "t": "\t"}.get(escape[2], escape[2])

    return re.sub(r"\\(?:x([0-7][0-9a-f])|(.))", character, text)
