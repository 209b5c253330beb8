"""Turns a request for a run into its plan: the steps, and the policy. A run that can't start is refused here."""

import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import trio
from msgspec.structs import replace

from barry.actors.base import with_library
from barry.actors.runs.records import RunHeader
from barry.actors.runtime.router import Router
from barry.catalog import guidance
from barry.catalog.actions import ActionCatalog
from barry.catalog.library import Library
from barry.catalog.packing import packed_bag
from barry.catalog.schedules import BagSchedule
from barry.harnesses.models import unknown_model_warning
from barry.home import SHIPPED_BAGS, Home
from barry.launch import worktrees
from barry.launch.budgets import for_a_run
from barry.launch.children import child_selection, within_parent
from barry.launch.request import LaunchRequest, choose_launch
from barry.lifecycle.spawn import inherited_variables
from barry.manifests.harnesses import harness_id
from barry.manifests.inheritance import Identity
from barry.manifests.runs import recipe_of
from barry.policy import tools
from barry.policy.decide import CompiledPolicy, is_listed
from barry.policy.sends import REHEARSAL
from barry.protocol.actions import Action
from barry.protocol.mcp import DescribeTools
from barry.protocol.messages import Refusal
from barry.protocol.policy import Budget, Policy, WorktreeRecipe
from barry.protocol.resolver import Resolve, ResolvedPolicy, Selection
from barry.protocol.sessions import Launch, MakeRoomForWorktree, SessionGrant
from barry.runs.contracts import as_json, read_inputs
from barry.runs.plans import Plan, Step, steps_of
from barry.system.place_variables import place_variables

_NATIVE_TOOLS = {it.name: it for it in tools.KINDS}


class StartingSession(NamedTuple):
    """The session that asks for a run."""

    id: str
    selection: Selection
    launch: Launch
    policy: Policy


class RunRequest(NamedTuple):
    action: Callable[[ActionCatalog], Action]
    inputs: dict[str, Any]
    selection: Selection
    launch_request: LaunchRequest
    environment: Mapping[str, str]
    starter: StartingSession | None = None
    is_inline: bool = False
    worktree: WorktreeRecipe | None = None
    retries: int | None = None
    budgets: Sequence[Budget] = ()
    """Those of the run that starts it."""
    is_rehearsal: bool = False


class Planner:
    def __init__(self, router: Router, home: Home) -> None:
        self._router, self._home = router, home

    async def plan_slot(self, header: RunHeader) -> Plan:
        """Plan from the files as they are when the scheduled run leaves the queue, and in the daemon's environment."""

        def look_up(library: Library) -> BagSchedule:
            bags = library.packed(library.identity(header.identity))
            return BagSchedule.packed(ActionCatalog(library, bags), bags, str(header.schedule), header.identity)

        scheduled = await with_library(self._home, look_up)
        entry = scheduled.entry
        if not os.path.isdir(scheduled.workspace):
            raise Refusal(f"its workspace, {scheduled.workspace}, is not a folder.")
        selection = Selection(
            identity=header.identity,
            workspace=scheduled.workspace,
            user_home=str(Path.home()),
            traits=scheduled.traits,
            bounds=scheduled.bounds,
            environment=place_variables(),
        )
        inputs = json.loads(header.event or "{}") | read_inputs(as_json(entry.inputs))
        launch_request = LaunchRequest(entry.harness, entry.model, entry.endpoint)
        request = RunRequest(lambda _: scheduled.action(), inputs, selection, launch_request, os.environ)
        worktree = recipe_of(entry.worktree or bool(header.rehearsal))
        request = request._replace(worktree=worktree, retries=entry.retries, is_rehearsal=bool(header.rehearsal))
        return replace(await self.plan(header.id, request), notify=entry.notify)

    async def plan(self, id: str, request: RunRequest) -> Plan:
        """The run is first planned without its worktree, so that no worktree is made for a run that is refused."""
        plan = await self._plan(id, request)
        actions, starter = [step.action for step in reversed(plan.steps)], request.starter
        action = next((it for it in actions if it.worktree), actions[0])
        if not (request.worktree or action.worktree) or (starter and starter.selection.checkouts):
            return plan
        if starter:
            raise Refusal(
                f"`{action.name}` needs a worktree, which a session may not make. Run it outside the session."
            )
        recipes = (request.worktree, *(it.worktree for it in actions), plan.granted.resolved.worktree)
        recipe = next((it for it in recipes if it and (it.copy or it.setup)), WorktreeRecipe())
        await self._router.call(MakeRoomForWorktree())
        folder = Path(plan.granted.resolved.worktrees_folder)
        make = partial(worktrees.make, is_rehearsal=plan.granted.resolved.policy.is_rehearsal)
        worktree = await trio.to_thread.run_sync(make, folder, request.selection.workspace, id, recipe.copy)
        selection = replace(
            request.selection, workspace=worktree.workspace, checkouts=(worktree.top, worktree.checkout)
        )
        try:
            plan = await self._plan(id, request._replace(selection=selection))
            return replace(
                plan, worktree=worktree.top, steps=(replace(plan.steps[0], setup=recipe.setup), *plan.steps[1:])
            )
        except Refusal:  # no record will name the worktree, so nothing would ever prune it
            with suppress(Refusal, OSError):
                await trio.to_thread.run_sync(worktrees.remove, worktree.top, worktree.checkout)
            raise

    async def _plan(self, id: str, request: RunRequest) -> Plan:
        starter, selection, sandbox = request.starter, request.selection, request.launch_request.sandbox
        if starter:
            selection = child_selection(selection, starter.selection)
            sandbox = "require" if starter.policy.sandboxed else starter.launch.sandbox

        selected = await self._router.call(Resolve(selection))

        def read(library: Library) -> Plan:
            resolved = within_parent(selected, selection.traits, starter.policy) if starter else selected
            identity = library.identity(selection.identity)
            steps = _steps(library, identity, request, resolved)
            resolved = _with_complete_action(library, resolved) if any(step.agent for step in steps) else resolved
            budgets = for_a_run(id, resolved, request.launch_request.budget, request.budgets)
            policy = replace(resolved.policy, budgets=budgets)
            resolved = replace(resolved, policy=_for_rehearsal(policy, steps) if request.is_rehearsal else policy)
            return Plan(
                steps=tuple(steps),
                selection=selection,
                granted=SessionGrant(resolved, starter.id if starter else None),
                sandbox=sandbox,
                environment=inherited_variables(request.environment),
                secrets=tuple(identity.secrets),
                is_inline=request.is_inline,
            )

        plan = await with_library(self._home, read)
        policy = plan.granted.resolved.policy
        return replace(plan, steps=tuple([await self._with_tools_checked(step, policy) for step in plan.steps]))

    async def _with_tools_checked(self, step: Step, policy: Policy) -> Step:
        if not (required := step.action.requires.tools):
            return step
        compiled, known = await trio.to_thread.run_sync(CompiledPolicy, policy), dict(_NATIVE_TOOLS)
        for bag in (bag for bag in policy.bags if bag.has_tools and bag.namespace in compiled.grants):
            if not known.keys() >= set(required):
                for spec in (await self._router.call(DescribeTools(bag, policy.identity, policy.workspace))).tools:
                    names = (spec.name, f"{bag.namespace}:{spec.name}", f"mcp__barry__{spec.name}")
                    known |= dict.fromkeys(names, tools.bag_tool(bag.namespace, spec.name, spec.access))
        missing = (name for name in required if name not in known or not is_listed(compiled, known[name]))
        warnings = (f"it expects the tool `{name}`, which this run doesn't have" for name in missing)
        return replace(step, warnings=(*step.warnings, *warnings))


def _for_rehearsal(policy: Policy, steps: Iterable[Step]) -> Policy:
    if job := next((step.action.name for step in steps if step.action.message), None):
        raise Refusal(f"`{job}` is a request to Barry itself, which can't be rehearsed.")
    return replace(policy, bounds=(*policy.bounds, REHEARSAL), is_rehearsal=True)


def _steps(library: Library, identity: Identity, request: RunRequest, resolved: ResolvedPolicy) -> list[Step]:
    catalog = ActionCatalog(library, bags := library.packed(identity))
    tree = catalog.tree(root := request.action(catalog))
    if root.context == "session" and not request.is_inline:
        raise Refusal(
            f"`{root.name}` refers to its caller's conversation, so it runs only inline: ask for it in a session. "
            "If a fresh agent could do it, give it `context: none`."
        )

    def completed(step: Step) -> Step:
        action, bag = step.action, catalog.bag(step.action.owner or step.action.bag)
        sources = {**bags, bag.name: bag}.values()
        known = guidance.available_instructions(library, identity, sources) if action.instructions else {}
        instructions = {name: known.get(name.rpartition(":")[2]) for name in action.instructions}
        agent = _agent_for(action, root, request, resolved) if action.prompt and not request.is_inline else None
        warnings = [f"there is no instruction `{name}`" for name, it in instructions.items() if not it]
        warnings += _unmet_requirements(action, identity.secrets, request.environment)
        if action.prompt and not agent and action.budget.is_set:
            warnings.append("its budget doesn't hold an inline prompt, which the calling session carries out")
        if agent and not agent.endpoint and (warning := unknown_model_warning(agent.model)):
            warnings.append(warning)
        return replace(
            step,
            action=replace(action, idempotent=action.idempotent or root.idempotent),
            preamble="\n\n".join(it.body for it in instructions.values() if it),
            warnings=tuple(warnings),
            retries=next((it for it in (request.retries, action.retries, root.retries) if it is not None), None),
            agent=agent,
            bag=packed_bag(library, identity, bag),
            dependencies=tuple(bag.file.dependencies),
        )

    return [completed(step) for step in steps_of(tree, request.inputs)]


def _agent_for(action: Action, root: Action, request: RunRequest, resolved: ResolvedPolicy) -> Launch:
    """The harness and model come from the request, or else the step, the composite, the session, the identity."""
    launch_request, parent_launch = request.launch_request, request.starter and request.starter.launch
    if parent_launch and launch_request.endpoint not in (None, parent_launch.endpoint):
        raise Refusal("a session can start a run only on its own endpoint.")
    preferences = [
        (launch_request.harness, launch_request.model),
        (action.harness, action.model),
        (root.harness, root.model),
    ]
    preferences += (
        [(parent_launch.harness, parent_launch.model)]
        if parent_launch and parent_launch.mode in ("instrumented", "hosted", "guest")
        else []
    )
    harness = harness_id(next((name for name, _ in preferences if name), resolved.harness))
    model = next((model for name, model in preferences if model and harness_id(name or harness) == harness), None)
    chosen = LaunchRequest(
        harness, model, parent_launch.endpoint if parent_launch else launch_request.endpoint, "instrumented"
    )
    return choose_launch(chosen, resolved, "none", has_terminal=False)


def _unmet_requirements(action: Action, secrets: Mapping[str, object], environment: Mapping[str, str]) -> Iterator[str]:
    inherited = environment if action.prompt else action.env
    for name in action.requires.secrets:
        if name not in secrets and name not in inherited and name != "BARRY_SECRET":
            yield f"it expects the secret {name}, which the identity doesn't declare"
    for name in action.requires.bins:
        if not shutil.which(name, path=environment.get("PATH")):
            yield f"it expects the program `{name}`, which is not on the PATH"


def _with_complete_action(library: Library, resolved: ResolvedPolicy) -> ResolvedPolicy:
    """An agent must be able to report, even if the identity hides `complete_action` or doesn't pack its bag."""
    tool, policy = tools.COMPLETE_ACTION, resolved.policy
    shipped = packed_bag(library, library.base, library.bag_at(SHIPPED_BAGS / str(tool.namespace)))
    bag = next((bag for bag in policy.bags if bag.folder == shipped.folder), shipped)
    bag = replace(bag, visibility=bag.visibility | {tool.name: "enabled"})
    others = (other for other in policy.bags if other.folder != bag.folder)
    return replace(resolved, policy=replace(policy, bags=(*others, bag)))
