"""What a run is to do, settled as it starts. It is stored, so no later edit to a manifest changes a run."""

from typing import Any, Literal, NamedTuple

from barry.protocol.actions import Action, Json
from barry.protocol.policy import PackedBag, Value
from barry.protocol.resolver import Selection
from barry.protocol.sessions import Launch, SessionGrant
from barry.runs.contracts import accepted_inputs, as_json, properties_of

Phase = Literal["preflight", "work", "validate"]

_PROCESS_SECONDS = 600
_AGENT_SECONDS = 1800


class Tree(NamedTuple):
    action: Action
    children: tuple["Tree", ...] = ()


class Step(Value):
    action: Action
    inputs: Json
    children: tuple[int, ...] = ()
    """The places of the steps whose results its prompt combines."""
    preamble: str = ""
    warnings: tuple[str, ...] = ()
    retries: int | None = None
    agent: Launch | None = None
    """None unless a fresh agent does it."""
    bag: PackedBag | None = None
    dependencies: tuple[str, ...] = ()

    @property
    def phases(self) -> list[Phase]:
        present: dict[Phase, object] = {
            "preflight": self.action.preflight,
            "work": True,
            "validate": self.action.validate,
        }
        return [phase for phase, part in present.items() if part]

    def seconds_for(self, phase: Phase) -> float:
        check = {"preflight": self.action.preflight, "validate": self.action.validate}.get(phase)
        return check.timeout if check else self.action.timeout or (_AGENT_SECONDS if self.agent else _PROCESS_SECONDS)


class Plan(Value, kw_only=True):
    steps: tuple[Step, ...]
    """A composite's are laid out flat, with its own prompt last."""
    selection: Selection
    granted: SessionGrant
    sandbox: str
    environment: dict[str, str]
    """The basics, such as PATH."""
    secrets: tuple[str, ...] = ()
    """The names of the identity's."""
    is_inline: bool = False
    """Whether the session that started it carries out its prompts."""
    worktree: str | None = None

    @property
    def can_travel(self) -> bool:
        """To a worker, which has none of this machine's sessions, worktrees or stores."""
        step = self.steps[-1]
        is_tied = self.granted.starter or self.worktree or (step.bag and step.bag.stores)
        return step.action.worker and not is_tied

    @property
    def needs_its_caller(self) -> bool:
        return self.is_inline and any(step.action.prompt for step in self.steps)

    @property
    def seconds(self) -> float | None:
        """A composite's `timeout` covers its steps too."""
        return self.steps[-1].action.timeout if len(self.steps) > 1 and not self.is_inline else None


def steps_of(tree: Tree, inputs: dict[str, Any]) -> list[Step]:
    """A step gets those of its parent's inputs that it declares, or all if it declares none. Raises `Refusal`."""
    steps: list[Step] = []

    def add(tree: Tree, given: dict[str, Any]) -> int:
        own = accepted_inputs(tree.action, given)
        children = tuple(add(child, _share_of(child.action, own)) for child in tree.children)
        steps.append(Step(tree.action, as_json(own), children))
        return len(steps) - 1

    add(tree, inputs)
    return steps


def _share_of(action: Action, inputs: dict[str, Any]) -> dict[str, Any]:
    if action.input_schema is None:
        return inputs
    declared = properties_of(action)
    return {name: value for name, value in inputs.items() if name in declared}
