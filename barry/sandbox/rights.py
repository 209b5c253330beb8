"""What a policy lets a sandboxed process do with a path. The patterns are the file guard's own."""

import os
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from enum import IntEnum
from functools import cache
from weakref import WeakValueDictionary

from msgspec.structs import replace

from barry.harnesses.adapter import SandboxNeeds
from barry.policy.dependencies import is_in_dependency
from barry.policy.disk import Disk
from barry.policy.patterns import PathRules, Places, places_of, quoted, searched_folders
from barry.policy.secrets.guard import file_patterns, is_a_file_with_a_secret
from barry.protocol.policy import SELF_BOUND, Bound, Field, Policy, Rule
from barry.system.paths import is_within

_in_use = WeakValueDictionary[object, PathRules]()


class Right(IntEnum):
    NONE = 0
    READ = 1
    WRITE = 2


def for_the_sandbox(policy: Policy) -> Policy:
    """The policy without the bounds that are left to the guards."""
    return replace(policy, bounds=tuple(bound for bound in policy.bounds if bound.sandbox != "off"))


def restricts_network(policy: Policy) -> bool:
    return any(field.startswith("network") for bound in for_the_sandbox(policy).bounds for field in bound.rules)


def harness_bound(sandbox_needs: SandboxNeeds) -> Bound:
    """The harness's `hidden` and `loaded` paths, as rules, so that they are searched for and matched like any."""
    lists: dict[Field, Iterable[str]] = {
        "files.deny": map(quoted, sandbox_needs.hidden),
        "files.denyWrite": sandbox_needs.loaded,
    }
    return Bound("harness", rules={field: tuple(map(Rule, texts)) for field, texts in lists.items()})


class Rights:
    def __init__(self, policy: Policy, sandbox_needs: SandboxNeeds, disk: Disk, *, remembers: bool = False) -> None:
        """`remembers` is for one scan, which asks about each path several times."""
        self._denials = cache(self._work_out_denials) if remembers else self._work_out_denials
        self._granted = cache(self._work_out_granted) if remembers else self._work_out_granted
        bounds = (it for it in for_the_sandbox(policy).bounds if any(map(_is_about_files, it.rules)))
        self._bounds = [_BoundRights(bound, places_of(policy), disk) for bound in bounds]
        self._state = [form for folder in sandbox_needs.state for form in (folder, disk.resolve(folder))]
        self._logins = {form for file in sandbox_needs.logins for form in (file, disk.resolve(file))}
        self._harness = _BoundRights(harness_bound(sandbox_needs), places_of(policy), disk)

    def to(self, path: str, *, is_committed: bool = False) -> Right:
        """The least that any bound gives. `is_committed`: the file is exactly as git has it."""
        return min(self.left_by_denials(path, is_committed=is_committed), self._granted(path))

    def left_by_denials(self, path: str, *, is_committed: bool = False) -> Right:
        rights = [right for bound, right in self._denials(path) if not (is_committed and bound.excepts_public)]
        return min(rights, default=Right.WRITE)

    def may_deny(self, path: str) -> bool:
        """A quick test, which leaves out the exceptions and the rules on what a file holds."""
        return any(bound.has_deny_rule_for(path) for bound in (*self._bounds, self._harness))

    def _work_out_denials(self, path: str) -> list[tuple["_BoundRights", Right]]:
        # A harness must read its own login. The guards still deny it to every call that names the file.
        bounds = (it for it in self._bounds if not (it.is_barrys_own and path in self._logins))
        return [(bound, bound.left_by_denials(path)) for bound in bounds]

    def _work_out_granted(self, path: str) -> Right:
        """What the path gets if no bound denies it."""
        if (for_the_harness := self._harness.left_by_denials(path)) == Right.NONE:
            return Right.NONE
        is_state = for_the_harness == Right.WRITE and any(is_within(path, folder) for folder in self._state)
        return Right.WRITE if is_state or all(bound.lets_write(path) for bound in self._bounds) else Right.READ


def forget_compiled_rules() -> None:
    """For the start of a launch, since a compiled list holds where each link led."""
    _in_use.clear()


def _is_about_files(field: Field) -> bool:
    return field.startswith(("files", "secrets", "deniedAccess"))


def _compiled(rules: Sequence[Rule], places: Places, disk: Disk, *, permits: bool) -> PathRules:
    """The steps of a launch each make their own `Rights`. They share a list for as long as one of them holds it."""
    key = (permits, *(rule.text for rule in rules), *((name, *folders) for name, folders in places.items() if folders))
    if not (compiled := _in_use.get(key)):
        compiled = _in_use[key] = PathRules(rules, places, disk, permits=permits)
    return compiled


class _BoundRights:
    def __init__(self, bound: Bound, places: Places, disk: Disk) -> None:
        def compiled(field: Field, *, permits: bool = False) -> PathRules:
            return _compiled(bound.rules.get(field, ()), places, disk, permits=permits)

        self.is_barrys_own = bound.name == SELF_BOUND
        self._disk, self._places = disk, places
        self._deny, self._deny_write = compiled("files.deny"), compiled("files.denyWrite")
        self._if_secret = _compiled(file_patterns(bound), places, disk, permits=False)
        self._except = compiled("files.except", permits=True)
        self.excepts_public = "files.exceptPublic" in bound.rules
        self._workspaces = [form for folder in searched_folders(places) for form in (folder, disk.resolve(folder))]
        self._writable = compiled("files.writable", permits=True)
        self._lists_writable = "files.writable" in bound.rules
        self._read_only = "deniedAccess" in bound.rules

    def left_by_denials(self, path: str) -> Right:
        if self._deny.matching(path, self._disk) or (
            (rule := self._if_secret.matching(path, self._disk))
            and is_a_file_with_a_secret(path, rule, self._places, self._disk)
        ):
            right = Right.NONE
        elif (rule := self._deny_write.matching(path, self._disk)) and not self._came_in_a_package(path, rule.text):
            right = Right.READ
        else:
            return Right.WRITE
        is_excepted = self._except.matching(path, self._disk) or (self.excepts_public and self._is_public(path))
        return Right.WRITE if is_excepted else right

    def has_deny_rule_for(self, path: str) -> bool:
        return self._deny.matching(path, self._disk) is not None

    def lets_write(self, path: str) -> bool:
        unlisted = self._lists_writable and not self._writable.matching(path, self._disk)
        return not (self._read_only or unlisted)

    def _came_in_a_package(self, path: str, pattern: str) -> bool:
        """Packages ship their authors' harness settings by mistake, and a mount on one would fail `npm ci`."""
        matches_anywhere = not pattern.startswith(("$", "~", "/"))
        return self.is_barrys_own and matches_anywhere and is_in_dependency(path, self._workspaces, self._disk)

    def _is_public(self, path: str) -> bool:
        with suppress(OSError):
            if stat.S_ISREG((status := os.stat(path)).st_mode) and not status.st_size:
                return True
        return is_in_dependency(path, self._workspaces, self._disk)
