"""Model-labelled calls and their verdicts, from `cases/*.yaml`. No case is ever executed.

Each document gives a `bound`, or names `shipped` ones, and under each law the calls that are denied, asked about
or allowed: a block with one shell command on each line, or a list of scripts and of calls such as `{read: PATH}`.
"""

from pathlib import Path

import pytest
import yaml

from barry.policy.calls import call_from_probe
from barry.policy.decide import decide_with_full_budget
from barry.protocol.resolver import Probe


def laws():
    for path in sorted(Path(__file__).with_name("cases").glob("*.yaml")):
        for document in yaml.safe_load_all(path.read_text()):
            for law, verdicts in document.pop("laws").items():
                for verdict, calls in verdicts.items():
                    calls = calls.splitlines() if isinstance(calls, str) else calls
                    yield pytest.param(document, calls, verdict, id=f"{path.stem}: {law}: {verdict}")


@pytest.mark.parametrize(("selection", "calls", "verdict"), list(laws()))
def test_verdicts(machine, selection, calls, verdict):
    compiled = machine.compiled(**selection)
    # A denial by a fault, or by a bound that isn't under test, proves nothing.
    tested = {"case"} if "bound" in selection else set(selection["shipped"])
    wrong = []
    for call in calls:
        decision = decide_with_full_budget(
            compiled, call_from_probe(Probe(shell=call) if isinstance(call, str) else Probe(**call))
        )
        if decision.verdict != verdict or (verdict != "allow" and tested.isdisjoint(decision.bounds)):
            wrong.append(f"{call!r}: {decision.reason}")
    assert not wrong, "\n".join(wrong)
