"""One phase of a run's step as a task for a keeper: its command or prompt, and its environment."""

import shlex
from collections.abc import Mapping

from msgspec.structs import replace

from barry.bags.programs import variables_of
from barry.harnesses import exec_adapter
from barry.policy.decide import without_withheld
from barry.protocol.actions import Program
from barry.protocol.messages import Refusal
from barry.protocol.policy import Policy
from barry.protocol.secrets import RevealedSecrets
from barry.protocol.sessions import Launch
from barry.runs.plans import Plan, Step
from barry.runs.progress import Progress
from barry.runs.tasks import RUN_ID, TASK, CommandWork, PromptWork, Task, with_folder
from barry.secrets.sources import undeclared
from barry.system.bash import bash_command

_CREDENTIAL = "BARRY_SECRET"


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
    """`inherited` is for an agent, and any other process gets only the plan's basics. Raises `Refusal`."""
    step, resolved = plan.steps[progress.step], plan.granted.resolved
    policy = replace(resolved.policy, run=run, task=id if prompt else None)
    about = {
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
        work, launch = (
            _command(plan, progress, policy, secrets, about),
            Launch(harness=exec_adapter.HARNESS, mode="run"),
        )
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
        environment=environment | about | {"BARRY_HOME": policy.places["barry-home"][0]},
        secrets=secrets.values,
        room=room,
    )


def _command(
    plan: Plan, progress: Progress, policy: Policy, secrets: RevealedSecrets, about: dict[str, str]
) -> CommandWork:
    step = plan.steps[progress.step]
    action, is_work = step.action, progress.phase == "work"
    if is_work and action.program:
        program, text = action.program, shlex.join(action.program.words)
    else:
        check = action.preflight if progress.phase == "preflight" else action.validate
        text = with_folder(check.command or "" if check else "", action.folder)
        program = Program(tuple(bash_command(text)), action.folder)
    # The checks of a prompt get what its agent has, since they are about what that can do.
    given = without_withheld(policy, secrets.values) if action.prompt else secrets_of(step, policy, secrets)
    setting = f"BARRY_WORKSPACE={shlex.quote(policy.workspace)}\n" * ("BARRY_WORKSPACE" in text)
    return CommandWork(
        program,
        line=f"{setting}cd {shlex.quote(program.folder)} || exit\n{text}",
        stdin=step.inputs,
        variables=action.env | given | about | {"BARRY_ACTION_INPUTS": step.inputs, "ACTION_DIR": action.folder},
        wants_credential=_CREDENTIAL in action.secrets,
        gives_output=is_work,
        is_last=is_work and step is plan.steps[-1],
    )


def secrets_of(step: Step, policy: Policy, secrets: RevealedSecrets) -> dict[str, str]:
    names = step.action.secrets
    for name in names:
        if not without_withheld(policy, {name: ""}):
            raise Refusal(f"it needs the secret {name}, which a bound of this run withholds.")
        if name != _CREDENTIAL and name not in secrets.values:
            raise Refusal(f"it needs a secret: {secrets.problems.get(name) or undeclared(policy.identity, name)}")
    return {name: secrets.values[name] for name in names if name != _CREDENTIAL}
