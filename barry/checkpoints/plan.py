"""Decides what an undo puts back and what it leaves, and says so in words. Nothing here touches the disk."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from barry.checkpoints.timeline import Event, Timeline
from barry.checkpoints.values import (
    HEAD,
    REASONS,
    REMOTE_REFS,
    REPOSITORY,
    STASH,
    UNFINISHED,
    File,
    Folder,
    Key,
    LeftOut,
    Ref,
    Stash,
    Unfinished,
    Version,
)

_LOSSES_NAMED = 30
_REF_NOUNS = {b"refs/heads/": "branch", b"refs/tags/": "tag"}


class Step(NamedTuple):
    key: Key
    current: Version
    target: Version


class UndoPlan(NamedTuple):
    steps: list[Step]
    left: dict[Key, str]
    """What someone else has changed too, with the reason. `--force` would put these back."""
    lost: dict[Key, str]
    """What can't be put back, with the reason."""
    shared: dict[str, list[Key]]
    """By another session that was at work at the time, the steps that may undo that session's changes."""
    moved_remote_refs: list[Step]


def plan_undo(
    timeline: Timeline, number: int, *, selects: Callable[[Key], bool], force: bool, by_anyone: bool
) -> UndoPlan:
    """With `by_anyone`, the plan also covers what the session never touched."""
    plan, start = UndoPlan([], {}, {}, defaultdict(list), []), timeline.position_of(number)
    # Taking an undo back covers all later changes: if it was cut off, none of them is recorded as its own.
    is_redo = timeline.checkpoints[number - 1].kind == "undo"
    for key, events in sorted(timeline.events.items()):
        later = [event for event in events if event.position > start]
        own = [event for event in later if event.source in ("own", "undo")]
        is_touched = any(event.source != "outside" for event in (events if is_redo else later))
        if not (later and selects(key) and (is_touched or by_anyone)):
            continue
        # A change that another made before the session first touched the file is not the session's to take back.
        step = Step(key, later[-1].after, (own if own and not (by_anyone or is_redo) else later)[0].before)
        if key.name.startswith(REMOTE_REFS) and key.kind == "ref":
            plan.moved_remote_refs.extend(Step(key, it.after, it.before) for it in own)
            continue
        if key == STASH and not by_anyone:
            step = step._replace(target=_merged_stash(step, own))
        if step.current == step.target or _is_not_undone(step):
            continue
        if reason := _why_lost(step):
            if own or by_anyone:
                plan.lost[key] = reason
        elif key != STASH and not force and (foreign := _foreign_change(events, step)):
            plan.left[key] = _why_left(foreign)
        else:
            plan.steps.append(step)
            for other in {id for event in later if event.source != "outside" for id in event.other_sessions}:
                plan.shared[other].append(key)
    _keep_branch_of_head(plan, timeline)
    return plan


def _foreign_change(events: Sequence[Event], step: Step) -> Event | None:
    """The change by someone else that the step would take back. None if there is none."""
    # For each version, the latest change by someone else that it builds on.
    builds_on: dict[Version, Event | None] = {events[0].before: None}
    for event in events:
        inherited = builds_on.get(event.before)
        builds_on.setdefault(event.after, inherited if event.source in ("own", "undo") else event)
        if event.source == "own" and isinstance(event.before, Folder) != isinstance(event.after, Folder):
            builds_on.setdefault(None, inherited)  # an undo has to remove the one before it can make the other
    foreign, in_target = builds_on[step.current], builds_on.get(step.target)
    return None if foreign is in_target else foreign


def _why_left(foreign: Event) -> str:
    if foreign.other_sessions:
        return f"it was changed while the session {foreign.other_sessions[0][:8]} was at work"
    return "it was changed between turns" if foreign.source == "meanwhile" else "it was changed after the session"


def _is_not_undone(step: Step) -> bool:
    """What isn't worth a line in the plan: new build output, a folder that git has only stopped ignoring, or a denied
    file that was written again as it was.
    """
    if isinstance(step.current, LeftOut) and isinstance(step.target, LeftOut) and step.target.blob:
        return (step.current.blob, step.current.mode) == (step.target.blob, step.target.mode)
    ignored = [isinstance(it, LeftOut) and it.reason in ("ignored", "state") for it in (step.current, step.target)]
    return (ignored[0] and step.target is None) or (ignored[1] and isinstance(step.current, Folder))


def _why_lost(step: Step) -> str | None:
    if step.key == REPOSITORY:
        return None if step.current is None else "the session made or replaced it, and an undo deletes no repository"
    if isinstance(step.target, Unfinished):
        return f"git was in the middle of a {step.target.command}, and an undo doesn't take that up again"
    uncopied = (it for it in (step.target, step.current) if isinstance(it, LeftOut) and not it.blob)
    return next((why_no_copy(step, it) for it in uncopied), None)


def why_no_copy(step: Step, uncopied: LeftOut) -> str:
    """`uncopied` is the step's target, or else what is there now."""
    reason = REASONS[uncopied.reason]
    if uncopied is step.target:
        return f"it was {'deleted' if step.current is None else 'changed'}, and there is no copy ({reason})"
    if step.target is None:
        return f"it is new, and an undo deletes nothing of which it has no copy ({reason})"
    remedy = "; make it readable, and use `--force`" if uncopied.reason == "unreadable" else ""
    return f"there is no copy of what is there now ({reason}){remedy}"


def _merged_stash(step: Step, own: Sequence[Event]) -> Stash | None:
    """The stash as it was, with the entries that others have added since, and without those that they have dropped."""

    def entries(version: Version) -> Sequence[tuple[str, bytes]]:
        return version.entries if isinstance(version, Stash) else ()

    touched = {entry for event in own for entry in set(entries(event.before)) ^ set(entries(event.after))}
    target, current = entries(step.target), entries(step.current)
    merged = [entry for entry in target if entry in current or entry in touched]
    merged += [entry for entry in current if entry not in target and entry not in touched]
    return Stash(tuple(dict.fromkeys(merged))) if merged else None


def set_aside(plan: UndoPlan, keys: Collection[Key], into: dict[Key, str], reason: str) -> None:
    """Takes these steps out of the plan. `into` is its `left` or its `lost`."""
    into |= {step.key: reason for step in plan.steps if step.key in keys}
    plan.steps[:] = [step for step in plan.steps if step.key not in keys]


def _keep_branch_of_head(plan: UndoPlan, timeline: Timeline) -> None:
    if HEAD in plan.left and isinstance(head := timeline.events[HEAD][-1].after, Ref):
        deleted = {step.key for step in plan.steps if step.target is None}
        set_aside(plan, deleted & {Key("ref", head.branch)}, plan.left, "HEAD is on it")
        set_aside(plan, {UNFINISHED}, plan.left, "HEAD has moved on since")


def name_of(key: Key) -> str:
    name = os.fsdecode(key.name)
    for prefix, noun in _REF_NOUNS.items() if key.kind == "ref" else ():
        if key.name.startswith(prefix):
            return f"the {noun} {name[len(prefix) :]}"
    fixed = {"stash": "the stash", "settings": "the repository's settings", "repository": "the repository"}
    fixed["unfinished"] = "the merge or rebase in progress"
    return f"the staged version of {name}" if key.kind == "staged" else fixed.get(key.kind, name)


def describe(steps: Sequence[Step]) -> Iterator[tuple[str, str]]:
    """A verb and its object for each step. A folder is named only if no file in it is."""
    parents = {os.path.dirname(step.key.name) for step in steps if step.key.kind == "file"}
    staged = [step for step in steps if step.key.kind == "staged"]
    for step in steps:
        name = name_of(step.key)
        if step.key.kind == "file" and not any(isinstance(it, File | LeftOut) for it in (step.current, step.target)):
            if step.key.name in parents:
                continue
            name += "/"
        if isinstance(step.target, Ref):
            place = (
                step.target.target.removeprefix("refs/heads/") if step.target.is_symbolic else step.target.target[:8]
            )
            name += f", to {place}"
        if step.key.kind != "staged":
            yield "remove" if step.target is None else "restore", name
    if staged:
        yield "restore", name_of(staged[0].key) if len(staged) == 1 else f"the staged versions of {len(staged):,} files"


def lines_of(plan: UndoPlan) -> list[str]:
    """What an undo will do, leave and fail to do."""
    return [
        *(f"{verb:<8}{name}" for verb, name in describe(plan.steps)),
        *(f"{'leave':<8}{name_of(key)}: {reason}" for key, reason in plan.left.items()),
        *(f"{'cannot':<8}put back {name}: {reason}" for name, reason in _losses(plan)),
    ]


def _losses(plan: UndoPlan) -> Iterator[tuple[str, str]]:
    """A build's clean-up may have deleted thousands of files, all for one reason."""
    counts = Counter[str]()
    for key, reason in plan.lost.items():
        counts[reason] += 1
        if counts[reason] <= _LOSSES_NAMED:
            yield name_of(key), reason
    yield from ((f"{it - _LOSSES_NAMED:,} more", reason) for reason, it in counts.items() if it > _LOSSES_NAMED)
