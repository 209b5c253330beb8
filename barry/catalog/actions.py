"""Reads the actions and jobs of a set of bags. A broken action carries its `problem`, and the others still load."""

from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path

from msgspec.structs import replace

from barry.bags.programs import python_of
from barry.bags.search import rank
from barry.catalog.definitions import Bag
from barry.catalog.library import MAX_DEPTH, Library, files_named
from barry.catalog.packing import packed_bag
from barry.manifests import action as action_yaml
from barry.manifests.instruction import without_front_matter
from barry.manifests.reader import Located, ManifestError, origin_of
from barry.manifests.runs import recipe_of
from barry.protocol.actions import Action, Check, Requirements
from barry.protocol.messages import Refusal
from barry.protocol.policy import ActionEntry, Limit, SlashCommand
from barry.protocol.vocabulary import REQUEST_KINDS
from barry.runs import paths
from barry.runs.contracts import as_json, checked_schema
from barry.runs.plans import Tree
from barry.wording import listed, suggest

FILE_NAME = "action.yaml"
_ACTION_FOLDERS = ("actions", "skills")
_MOST_STEPS = 200
_MOST_MATCHES = 10


class ActionCatalog:
    """The actions of `bags`. The steps and jobs that they refer to may be in any installed bag."""

    def __init__(self, library: Library, bags: Mapping[str, Bag]) -> None:
        self._library, self._bags = library, bags
        self._actions_by_bag: dict[str, list[Action]] = {}
        self._actions_by_name: dict[str, dict[str, Action]] = {}
        """For each bag that has been read, the first action of each name."""

    def bag(self, name: str) -> Bag:
        return self._bags.get(name) or self._library.bag(name)

    def actions(self) -> list[Action]:
        return [self._with_steps_checked(action) for name in sorted(self._bags) for action in self._actions_of(name)]

    def matching(self, query: str) -> list[Action]:
        """The actions that match a query, the best first. With no query, every action."""
        if not query.strip():
            return self.actions()
        usable = {action.id: action for action in self.actions() if not action.problem}
        return [usable[id] for id in rank({id: it.description for id, it in usable.items()}, query, _MOST_MATCHES)]

    def index(self) -> tuple[ActionEntry, ...]:
        actions = self.actions()
        uses = Counter(action.name for action in actions)
        return tuple(
            ActionEntry(it.name if uses[it.name] == 1 else it.id, it.description, it.slash_command)
            for it in actions
            if not it.problem
        )

    def find(self, name: str, *, or_job: bool = False) -> Action:
        """Finds an action by `name` or `bag:name`. The action may have a `problem`."""
        actions = [action for bag in self._bags for action in self._actions_of(bag)]
        matches = [action for action in actions if name in (action.name, action.id)]
        if or_job and not matches:
            jobs = ((bag, job) for bag in self._bags.values() for job in bag.file.jobs)
            matches = [self.job(bag, job) for bag, job in jobs if name in (job, f"{bag.name}:{job}")]
        if len(ids := sorted({action.id for action in matches})) > 1:
            raise Refusal(f"more than one bag has `{name}`. Choose from {listed(ids)}.")
        if not matches:
            hint = suggest(name, (action.id for action in actions)) or " `barry action list` shows those that are."
            raise Refusal(f"no action `{name[:200]}` is in a packed bag.{hint}")
        return self._with_steps_checked(matches[0])

    def referred_to(self, reference: str, by: Bag) -> Action:
        bag, name = self._split(reference, by)
        self._actions_of(bag.name)
        if name not in (actions := self._actions_by_name[bag.name]):
            raise ManifestError(origin_of(reference), f"`{bag.name}` has no action `{name}`.{suggest(name, actions)}")
        return actions[name]

    def tree(self, action: Action) -> Tree:
        """The action with its steps, at any depth. Raises `Refusal` if any of them has a problem."""
        size = 0

        def subtree(action: Action, trail: tuple[str, ...]) -> Tree:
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
                children.append(subtree(child, (*trail, child.id)))
            return Tree(action, tuple(children))

        return subtree(action, (action.id,))

    def inline(self, bag: Bag, name: str, entry: action_yaml.InlineAction) -> Action:
        stub = Action(name=str(entry.name or name), bag=bag.name, folder=str(bag.folder))
        return _or_broken(stub, lambda: self._action(stub, bag, entry, origin_of(name)))

    def job(self, bag: Bag, name: Located | str) -> Action:
        stub = Action(name=str(name), bag=bag.name, folder=str(bag.folder), kind="job")
        return _or_broken(stub, lambda: self._job(stub, bag, bag.file.jobs[name], origin_of(name)))

    def _with_steps_checked(self, action: Action) -> Action:
        return _or_broken(action, lambda: self.tree(action).action)

    def _actions_of(self, name: str) -> list[Action]:
        if name not in self._actions_by_bag:
            bag, actions, named = self.bag(name), list[Action](), dict[str, Action]()
            for path in (it for part in _ACTION_FOLDERS for it in files_named(FILE_NAME, f"{bag.folder}/{part}")):
                action = self._read_action(bag, path)
                if (first := named.setdefault(action.name, action)) is not action:
                    action = replace(action, problem=f"{path}: `{action.name}` is also the name in {first.folder}.")
                actions.append(action)
            self._actions_by_bag[name], self._actions_by_name[name] = actions, named
        return self._actions_by_bag[name]

    def _read_action(self, bag: Bag, path: Path) -> Action:
        name = self._library.scalar(path, "name") or path.parent.name
        stub = Action(name=name.encode(errors="replace").decode(), bag=bag.name, folder=str(path.parent))

        def read() -> Action:
            paths.inside(str(bag.folder), Located(str(path.relative_to(bag.folder)), str(path)))
            return self._action(stub, bag, self._library.action_file(path), str(path))

        return _or_broken(stub, read)

    def _action(self, stub: Action, bag: Bag, entry: action_yaml.InlineAction, origin: str) -> Action:
        if entry.job:
            action = replace(self._offered_job(entry.job, bag), name=stub.name, bag=stub.bag)
        else:
            agent = entry.agent or action_yaml.AgentEntry()
            action = replace(
                self._contract(stub, bag, entry, origin),
                kind="prompt" if entry.prompt else "run",
                context=entry.context or ("session" if entry.prompt else "none"),
                prompt=self._prompt(entry.prompt, stub.folder) if entry.prompt else None,
                harness=agent.agent,
                model=agent.model,
                instructions=tuple(entry.instructions),
                steps=tuple(step.action for step in entry.steps),
            )
        command = SlashCommand(entry.command_description or entry.description, entry.command_hint)
        return replace(
            action,
            description=entry.description,
            slash_command=command if entry.slash_command else None,
            worktree=recipe_of(entry.worktree),
            budget=entry.budget.limit() if entry.budget else Limit(),
            idempotent=entry.idempotent or action.idempotent,
        )

    def _prompt(self, prompt: str | action_yaml.PromptEntry, folder: str) -> str:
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

    def _job(self, stub: Action, bag: Bag, entry: action_yaml.JobEntry, origin: str) -> Action:
        if entry.action:
            action = self.tree(self.referred_to(entry.action, bag)).action
            timeout = action_yaml.seconds_in(entry.timeout) if entry.timeout else action.timeout
            return replace(
                action, retries=entry.retries, timeout=timeout, idempotent=entry.idempotent or action.idempotent
            )
        tags = [str(kind.__struct_config__.tag) for kind in REQUEST_KINDS]
        if entry.message and (tag := entry.message.get("type")) not in tags:
            raise ManifestError(origin, f"Barry has no request of the `type` `{tag}`.{suggest(str(tag), tags)}")
        return replace(
            self._contract(stub, bag, entry, origin),
            description=entry.description,
            message=as_json(entry.message) if entry.message else None,
            retries=entry.retries,
            worker=entry.worker,
        )

    def _contract(self, stub: Action, bag: Bag, entry: action_yaml.Contract, origin: str) -> Action:
        def python() -> str:
            return python_of(packed_bag(self._library, self._library.base, bag))

        requires = entry.requires or action_yaml.RequirementsEntry()
        preflight, validate = entry.preflight, entry.validate
        for path in validate.files_exist if validate else ():
            paths.expected_file(path, stub.folder, workspace=f"{stub.folder}/{paths.WORKSPACE}")
        return replace(
            stub,
            version=entry.version,
            program=paths.program_of(entry.run, stub.folder, python) if entry.run else None,
            requires=Requirements(tuple(requires.tools), tuple(requires.secrets), tuple(requires.bins)),
            preflight=Check(preflight.command, preflight.timeout, preflight.hint) if preflight else None,
            validate=Check(validate.command, validate.timeout, files=tuple(validate.files_exist)) if validate else None,
            input_schema=checked_schema(entry.input_schema, "input_schema", origin),
            output_schema=checked_schema(entry.output_schema, "output_schema", origin),
            timeout=action_yaml.seconds_in(entry.timeout) if entry.timeout else None,
            env={name: value for name, _, value in (it.partition("=") for it in entry.env)},
            secrets=tuple(entry.secrets),
            idempotent=entry.idempotent,
        )

    def _split(self, reference: str, by: Bag) -> tuple[Bag, str]:
        """The bag and the name in a reference. A bag installed under another name still refers to itself by its own."""
        prefix, _, name = reference.rpartition(":")
        return by if prefix in ("", by.file.name) else self.bag(Located(prefix, origin_of(reference))), name


def _or_broken(stub: Action, make: Callable[[], Action]) -> Action:
    """The action that `make` builds. If that fails, `stub` with the error as its `problem`."""
    try:
        return make()
    except Refusal as error:
        return replace(stub, problem=str(error))
    except OSError as error:
        return replace(stub, problem=f"{error.filename or stub.folder}: {error.strerror}.")
