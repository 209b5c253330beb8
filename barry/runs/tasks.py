"""A task is one try at one phase of a step. This builds the task for a keeper, and names the files it leaves."""

import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from barry.bags.programs import variables_of
from barry.harnesses import exec_adapter
from barry.home import Home, sync_to_disk
from barry.policy.decide import without_denied_secrets
from barry.protocol.actions import LONGEST_INPUTS, Program
from barry.protocol.framing import encode
from barry.protocol.messages import Refusal
from barry.protocol.policy import Policy, Value
from barry.protocol.resolver import Selection
from barry.protocol.runs import TaskResult
from barry.protocol.secrets import RevealedSecrets
from barry.protocol.sessions import Launch, SessionGrant
from barry.runs.plans import Plan, Progress, Step
from barry.secrets.sources import undeclared
from barry.system.bash import bash_command

RUN_ID = "BARRY_RUN_ID"
TASK = "BARRY_TASK"
"""Set in the environment of each of a task's processes, so that any which are left behind can be found."""

WORKER_TASK_PREFIX = "w-"
"""Starts the ids of a worker's tasks, so that the daemon of the worker's own home leaves them alone."""

_CREDENTIAL = "BARRY_SECRET"
_SHELL_TOKEN = re.compile(r"""\\.|\$\{ACTION_DIR\}|\$\(|['")]""", re.DOTALL)


class CommandWork(Value, tag="command"):
    program: Program
    line: str
    """The command as shell text, for the guards to judge."""
    stdin: str
    variables: dict[str, str]
    wants_credential: bool = False
    """Whether it asked for BARRY_SECRET."""
    gives_output: bool = False
    has_agents_secrets: bool = False
    """If so it gets the agent's stand-ins too, since it may run code that the agent wrote."""
    is_last: bool = False


class PromptWork(Value, tag="prompt"):
    text: str


class Task(Value, kw_only=True):
    id: str
    title: str
    work: CommandWork | PromptWork
    seconds: float
    selection: Selection
    granted: SessionGrant
    launch: Launch
    environment: dict[str, str]
    secrets: dict[str, str]
    """All of the identity's secrets, so that the keeper can mask them."""
    room: int
    """How many more bytes the run's log takes."""
    tethered: bool = False
    """Whether the task dies with the process that sent it. A worker's does, since nothing would adopt it."""


class TaskFiles:
    def __init__(self, home: Home, task: str) -> None:
        self.socket = home.run / f"{task}.task"
        """The keeper listens here while it lives. It sends a byte when its log grows, and stops if it gets one."""
        self.folder = home.tasks / task
        self.pid, self.log, self.result = (Path(self.folder, name) for name in ("pid", "log", "ending"))

    def write_result(self, result: TaskResult) -> None:
        """Synced, or a power cut could have a finished step run again."""
        draft = self.folder / "draft"
        draft.write_bytes(encode(result))
        sync_to_disk(draft)
        draft.replace(self.result)
        with suppress(FileNotFoundError):  # the runtime has stored it already
            sync_to_disk(self.folder)
            sync_to_disk(self.folder.parent)

    def read_result(self) -> TaskResult | None:
        try:
            return msgspec.msgpack.decode(self.result.read_bytes(), type=TaskResult)
        except FileNotFoundError:
            return None


def with_folder(command: str, folder: str) -> str:
    """Fills in `${ACTION_DIR}`, quoted as each place in the command needs, since a path may hold any character."""
    spellings = {
        "'": folder.replace("'", "'\\''"),
        '"': re.sub(r'(["$`\\])', r"\\\1", folder),
        ")": shlex.quote(folder),
    }
    closers = [")"]

    def fill(match: re.Match[str]) -> str:
        token, closer = match[0], closers[-1]
        if token == "${ACTION_DIR}":
            return spellings[closer]
        if closer == "'":
            token = token[-1]  # a backslash escapes nothing there
        if token == closer and len(closers) > 1:
            closers.pop()
        elif (closer, token) in ((")", "'"), (")", '"'), (")", "$("), ('"', "$(")):
            closers.append(")" if token == "$(" else token)
        return match[0]

    return _SHELL_TOKEN.sub(fill, command)


def task_id(run: str, progress: Progress) -> str:
    return f"{run}.{progress.serial}"


def task_for(
    run: str,
    plan: Plan,
    progress: Progress,
    secrets: RevealedSecrets,
    *,
    id: str,
    prompt: str | None = None,
    inherited: Mapping[str, str] = {},
    seconds: float,
    room: int,
) -> Task:
    """Only an agent gets the `inherited` variables. Any other process gets the plan's. Raises `Refusal`."""
    step, resolved = plan.steps[progress.step], plan.granted.resolved
    budgets = (*resolved.policy.budgets, *plan.budgets_of_step(run, progress.step))
    policy = replace(resolved.policy, run=run, task=id if prompt else None, budgets=budgets)
    run_variables = {
        TASK: id,
        RUN_ID: run,
        "BARRY_STEP": str(progress.step + 1),
        "BARRY_ATTEMPT": str(progress.attempt),
        "BARRY_WORKSPACE": policy.workspace,
    }
    work: CommandWork | PromptWork
    if prompt and step.agent:
        work, launch, environment = PromptWork(prompt), step.agent, {**plan.environment, **inherited}
    else:
        work = _command(plan, progress, policy, secrets, run_variables)
        launch = Launch(harness=exec_adapter.HARNESS, mode="run")
        environment = variables_of(step.bag, plan.environment, {}) if step.bag else plan.environment
        if step.bag and all(bag.folder != step.bag.folder for bag in policy.bags):  # so that a sandbox shows it
            policy = replace(policy, bags=(*policy.bags, replace(step.bag, tools_file=None, servers=(), hooks=())))
    return Task(
        id=id,
        title=f"{step.action.name}, run {run[:8]}",
        work=work,
        seconds=seconds,
        selection=plan.selection,
        granted=replace(plan.granted, resolved=replace(resolved, policy=policy)),
        launch=replace(launch, sandbox=plan.sandbox, worktree=plan.worktree),
        environment=environment | run_variables | {"BARRY_HOME": policy.places["barry-home"][0]},
        secrets=secrets.values,
        room=room,
    )


def _command(
    plan: Plan, progress: Progress, policy: Policy, secrets: RevealedSecrets, run_variables: dict[str, str]
) -> CommandWork:
    step = plan.steps[progress.step]
    action, is_work = step.action, progress.phase == "work"
    if is_work and action.program:
        program, text = action.program, shlex.join(action.program.words)
    elif progress.phase == "setup":
        program = Program(tuple(bash_command(text := step.setup or "")), policy.workspace)
    else:
        check = action.preflight if progress.phase == "preflight" else action.validate
        text = with_folder(check.command or "" if check else "", action.folder)
        program = Program(tuple(bash_command(text)), action.folder)
    # The checks of a prompt get the same secrets as its agent, since they test what the agent can do.
    has_agents_secrets = bool(action.prompt) or progress.phase == "setup"
    allowed_secrets = (
        without_denied_secrets(policy, secrets.values) if has_agents_secrets else secrets_of(step, policy, secrets)
    )
    setting = f"BARRY_WORKSPACE={shlex.quote(policy.workspace)}\n" * ("BARRY_WORKSPACE" in text)
    return CommandWork(
        program,
        line=f"{setting}cd {shlex.quote(program.folder)} || exit\n{text}",
        stdin=step.inputs,
        variables=action.env
        | allowed_secrets
        | run_variables
        | ({"BARRY_ACTION_INPUTS": step.inputs} if len(step.inputs.encode()) <= LONGEST_INPUTS else {})
        | {"ACTION_DIR": action.folder},
        wants_credential=_CREDENTIAL in action.secrets and not has_agents_secrets,
        gives_output=is_work,
        has_agents_secrets=has_agents_secrets,
        is_last=is_work and step is plan.steps[-1],
    )


def secrets_of(step: Step, policy: Policy, secrets: RevealedSecrets) -> dict[str, str]:
    names = step.action.secrets
    for name in names:
        if not without_denied_secrets(policy, {name: ""}):
            raise Refusal(f"it needs the secret {name}, which a bound of this run withholds.")
        if name != _CREDENTIAL and name not in secrets.values:
            raise Refusal(f"it needs a secret: {secrets.problems.get(name) or undeclared(policy.identity, name)}")
    return {name: secrets.values[name] for name in names if name != _CREDENTIAL}
