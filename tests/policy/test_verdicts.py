"""Model-labelled calls and their verdicts, from `cases/*.yaml`. No case is ever executed.

Each document gives a `bound`, or names `shipped` ones, and under each law the calls that are denied, asked about
or allowed: a block with one shell command on each line, or a list of scripts and of calls such as `{read: PATH}`.
Its other keys are fields of the policy, such as `watched`. With `as_programs`, a command of plain words must also get
its verdict when the program watcher holds it as it starts.
"""

import re
import shlex
from pathlib import Path

import pytest
import yaml

from barry.policy.calls import call_from_probe, parts_of
from barry.policy.decide import decide_with_full_budget
from barry.protocol.policy import Call, ProgramStart
from barry.protocol.resolver import Probe

NEEDS_A_SHELL = re.compile(r"[|;&<>$*\n]|^\w+=")
STARTS_IT_LATER = re.compile(r" -exec |submodule foreach|^concurrently|^mise x -c")
"""The watcher leaves local shell code and `find -exec` alone, since it will hold each of their programs in turn."""


def laws():
    for path in sorted(Path(__file__).with_name("cases").glob("*.yaml")):
        for document in yaml.safe_load_all(path.read_text()):
            for law, verdicts in document.pop("laws").items():
                for verdict, calls in verdicts.items():
                    calls = calls.splitlines() if isinstance(calls, str) else calls
                    yield pytest.param(document, calls, verdict, id=f"{path.stem}: {law}: {verdict}")


def forms_of(call, as_programs):
    yield call_from_probe(Probe(shell=call) if isinstance(call, str) else Probe(**call))
    if as_programs and not NEEDS_A_SHELL.search(re.sub(r"'[^']*'", "", call)) and not STARTS_IT_LATER.search(call):
        program, *arguments = shlex.split(call)
        yield Call(program=ProgramStart((program if "/" in program else f"/opt/tools/bin/{program}", *arguments)))


@pytest.mark.parametrize(("selection", "calls", "verdict"), list(laws()))
def test_verdicts(machine, selection, calls, verdict):
    compiled = machine.compiled(**{key: value for key, value in selection.items() if key != "as_programs"})
    # A denial by a fault, or by a bound that isn't under test, proves nothing.
    tested = {"case"} if "bound" in selection else set(selection["shipped"])
    wrong = []
    for call in (form for case in calls for form in forms_of(case, selection.get("as_programs"))):
        decision = decide_with_full_budget(compiled, call)
        if decision.verdict != verdict or (verdict != "allow" and tested.isdisjoint(decision.bounds)):
            wrong.append(f"{parts_of(call)}: {decision.reason}")
    assert not wrong, "\n".join(wrong)
