"""The actions and jobs of a set of bags. One that is broken carries its problem, and hides no other."""

from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path

from msgspec.structs import replace

from barry.bags.programs import python_of
from barry.bags.search import rank
from barry.catalog.definitions import Bag
from barry.catalog.library import MAX_DEPTH, Library, files_named
from barry.catalog.packing import packed_bag
from barry.manifests import action as written
from barry.manifests.instruction import without_front_matter
from barry.manifests.reader import Located, ManifestError, origin_of
from barry.protocol.actions import Action, Check, Requirements
from barry.protocol.messages import Refusal
from barry.protocol.policy import ActionEntry, SlashCommand
from barry.protocol.vocabulary import REQUEST_KINDS
from barry.runs import paths
from barry.runs.contracts import as_json, checked_schema
from barry.runs.plans import Tree
from barry.wording import listed, suggest

FILE_NAME = "action.yaml"
_PLACES = ("actions", "skills")
_MOST_STEPS = 200
_MOST_MATCHES = 10


class Catalog:
    """It offers the actions of `bags`. What those refer to may be in any installed bag."""

    def __init__(self, library: Library, bags: Mapping[str, Bag]) -> None:
        self._library, self._bags = library, bags
        self._read: dict[str, list[Action]] = {}
        self._named: dict[str, dict[str, Action]] = {}
        """For each bag that has been read, the first action of each name."""

    def bag(self, name: str) -> Bag:
        return self._bags.get(name) or self._library.bag(name)

    def every(self) -> list[Action]:
        return [self._with_steps_checked(action) for name in sorted(self._bags) for action in self._of(name)]

    def matching(self, query: str) -> list[Action]:
        """The best first. With no query, all of them."""
        if not query.strip():
            return self.every()
        sound = {action.id: action for action in self.every() if not action.problem}
        return [sound[id] for id in rank({id: it.description for id, it in sound.items()}, query, _MOST_MATCHES)]

    def index(self) -> tuple[ActionEntry, ...]:
        every = self.every()
        uses = Counter(action.name for action in every)
        return tuple(
            ActionEntry(it.name if uses[it.name] == 1 else it.id, it.description, it.slash_command)
            for it in every
            if not it.problem
        )

    def find(self, name: str, *, or_job: bool = False) -> Action:
        """By `name` or `bag:name`. It may have a problem."""
        every = [action for bag in self._bags for action in self._of(bag)]
        found = [action for action in every if name in (action.name, action.id)]
        if or_job and not found:
            jobs = ((bag, job) for bag in self._bags.values() for job in bag.file.jobs)
            found = [self.job(bag, job) for bag, job in jobs if name in (job, f"{bag.name}:{job}")]
        if len(ids := sorted({action.id for action in found})) > 1:
            raise Refusal(f"more than one bag has `{name}`. Choose from {listed(ids)}.")
        if not found:
            hint = suggest(name, (action.id for action in every)) or " `barry action list` shows those that are."
            raise Refusal(f"no action `{name[:200]}` is in a packed bag.{hint}")
        return self._with_steps_checked(found[0])

    def referred_to(self, reference: str, by: Bag) -> Action:
        bag, name = self._split(reference, by)
        self._of(bag.name)
        if name not in (known := self._named[bag.name]):
            raise ManifestError(origin_of(reference), f"`{bag.name}` has no action `{name}`.{suggest(name, known)}")
        return known[name]

    def tree(self, action: Action) -> Tree:
        """Raises `Refusal` if it, or any step beneath it, has a problem."""
        size = 0

        def grow(action: Action, trail: tuple[str, ...]) -> Tree:
            nonlocal size
            if action.problem:
                raise Refusal(action.problem)
            children: list[Tree] = []
            for reference in action.steps:
                child, size = self.referred_to(reference, self.bag(action.bag)), size + 1
                if child.id in trail:
                    raise ManifestError(origin_of(reference), f"steps form a cycle: {' → '.join((*trail, child.id))}.")
                if any(earlier.action.id == child.id for earlier in children):
                    raise ManifestError(origin_of(reference), f"`{child.id}` is listed twice; keep one.")
                if size > _MOST_STEPS or len(trail) > MAX_DEPTH:
                    limits = f"{_MOST_STEPS} steps in all, and {MAX_DEPTH} deep"
                    raise ManifestError(origin_of(reference), f"`{trail[0]}` is over the limit of {limits}.")
                children.append(grow(child, (*trail, child.id)))
            return Tree(action, tuple(children))

        return grow(action, (action.id,))

    def inline(self, bag: Bag, name: str, entry: written.InlineAction) -> Action:
        blank = Action(name=str(entry.name or name), bag=bag.name, folder=str(bag.folder))
        return _or_problem(blank, lambda: self._action(blank, bag, entry, origin_of(name)))

    def job(self, bag: Bag, name: Located | str) -> Action:
        blank = Action(name=str(name), bag=bag.name, folder=str(bag.folder), kind="job")
        return _or_problem(blank, lambda: self._job(blank, bag, bag.file.jobs[name], origin_of(name)))

    def _with_steps_checked(self, action: Action) -> Action:
        return _or_problem(action, lambda: self.tree(action).action)

    def _of(self, name: str) -> list[Action]:
        if name not in self._read:
            bag, actions, named = self.bag(name), list[Action](), dict[str, Action]()
            for path in (it for part in _PLACES for it in files_named(FILE_NAME, f"{bag.folder}/{part}")):
                action = self._in_file(bag, path)
                if (twin := named.setdefault(action.name, action)) is not action:
                    action = replace(action, problem=f"{path}: `{action.name}` is also the name in {twin.folder}.")
                actions.append(action)
            self._read[name], self._named[name] = actions, named
        return self._read[name]

    def _in_file(self, bag: Bag, path: Path) -> Action:
        name = self._library.scalar(path, "name") or path.parent.name
        blank = Action(name=name.encode(errors="replace").decode(), bag=bag.name, folder=str(path.parent))

        def read() -> Action:
            paths.inside(str(bag.folder), Located(str(path.relative_to(bag.folder)), str(path)))
            return self._action(blank, bag, self._library.action_file(path), str(path))

        return _or_problem(blank, read)

    def _action(self, blank: Action, bag: Bag, entry: written.InlineAction, origin: str) -> Action:
        if entry.job:
            action = replace(self._offered_job(entry.job, bag), name=blank.name, bag=blank.bag)
        else:
            agent = entry.agent or written.AgentEntry()
            action = replace(
                self._contract(blank, bag, entry, origin),
                kind="prompt" if entry.prompt else "run",
                context=entry.context or ("session" if entry.prompt else "none"),
                prompt=self._prompt(entry.prompt, blank.folder) if entry.prompt else None,
                harness=agent.agent,
                model=agent.model,
                instructions=tuple(entry.instructions),
                steps=tuple(step.action for step in entry.steps),
            )
        command = SlashCommand(entry.command_description or entry.description, entry.command_hint)
        return replace(action, description=entry.description, slash_command=command if entry.slash_command else None)

    def _prompt(self, prompt: str | written.PromptEntry, folder: str) -> str:
        if isinstance(prompt, str) or not prompt.path:
            return str(prompt if isinstance(prompt, str) else prompt.content)
        path = paths.file_in(folder, prompt.path)
        if not (text := without_front_matter(self._library.read(path), path)):
            raise ManifestError(origin_of(prompt.path), f"`{prompt.path}` holds no prompt.")
        return text

    def _offered_job(self, reference: str, by: Bag) -> Action:
        named, _, version = reference.partition("@")
        bag, name = self._split(Located(named, origin := origin_of(reference)), by)
        if not (entry := bag.file.jobs.get(name)):
            raise ManifestError(origin, f"`{bag.name}` has no job `{name}`.{suggest(name, bag.file.jobs)}")
        if entry.action:
            raise ManifestError(origin, f"the job `{name}` runs the action `{entry.action}`; use that action itself.")
        if version and version != entry.version:
            raise ManifestError(origin, f"the job `{name}` is at version {entry.version or 'none'}, not {version}.")
        if (job := self.job(bag, next(key for key in bag.file.jobs if key == name))).problem:
            raise Refusal(job.problem)
        return replace(job, owner=bag.name)

    def _job(self, blank: Action, bag: Bag, entry: written.JobEntry, origin: str) -> Action:
        if entry.action:
            action = self.tree(self.referred_to(entry.action, bag)).action
            timeout = written.seconds_in(entry.timeout) if entry.timeout else action.timeout
            return replace(action, retries=entry.retries, timeout=timeout)
        tags = [str(kind.__struct_config__.tag) for kind in REQUEST_KINDS]
        if entry.message and (tag := entry.message.get("type")) not in tags:
            raise ManifestError(origin, f"Barry has no request of the `type` `{tag}`.{suggest(str(tag), tags)}")
        return replace(
            self._contract(blank, bag, entry, origin),
            description=entry.description,
            message=as_json(entry.message) if entry.message else None,
            retries=entry.retries,
            worker=entry.worker,
        )

    def _contract(self, blank: Action, bag: Bag, entry: written.Contract, origin: str) -> Action:
        def python() -> str:
            return python_of(packed_bag(self._library, self._library.base, bag))

        needs, before, after = entry.requires or written.RequirementsEntry(), entry.preflight, entry.validate
        for path in after.files_exist if after else ():
            paths.expected_file(path, blank.folder, workspace=f"{blank.folder}/{paths.WORKSPACE}")
        return replace(
            blank,
            version=entry.version,
            program=paths.program_of(entry.run, blank.folder, python) if entry.run else None,
            requires=Requirements(tuple(needs.tools), tuple(needs.secrets), tuple(needs.bins)),
            preflight=Check(before.command, before.timeout, before.hint) if before else None,
            validate=Check(after.command, after.timeout, files=tuple(after.files_exist)) if after else None,
            input_schema=checked_schema(entry.input_schema, "input_schema", origin),
            output_schema=checked_schema(entry.output_schema, "output_schema", origin),
            timeout=written.seconds_in(entry.timeout) if entry.timeout else None,
            env={name: value for name, _, value in (it.partition("=") for it in entry.env)},
            secrets=tuple(entry.secrets),
        )

    def _split(self, reference: str, by: Bag) -> tuple[Bag, str]:
        """A bag that is installed under another name still calls itself by its own."""
        prefix, _, name = reference.rpartition(":")
        return by if prefix in ("", by.file.name) else self.bag(Located(prefix, origin_of(reference))), name


def _or_problem(blank: Action, make: Callable[[], Action]) -> Action:
    try:
        return make()
    except Refusal as error:
        return replace(blank, problem=str(error))
    except OSError as error:
        return replace(blank, problem=f"{error.filename or blank.folder}: {error.strerror}.")
