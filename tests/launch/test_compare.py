import pytest

from barry.launch.compare import dropped_limits
from barry.protocol.policy import Bound, Policy, Rule


def policy(rules):
    bound = Bound("mine", rules={field: tuple(map(Rule, texts)) for field, texts in rules.items()})
    return Policy(workspace="/", user_home="/", bounds=(bound,))


CASES = {
    "a denial went": ({"shell.deny": "ab"}, {"shell.deny": "a"}, ["`shell.deny: b` from `mine`"]),
    "many went": ({"askTools": "abcde"}, {}, ["`askTools: a`, `askTools: b`, `askTools: c` and 2 more from `mine`"]),
    "a denial was added": ({"shell.deny": "a"}, {"shell.deny": "ba"}, []),
    "an allow-list went": ({"network.allow": ""}, {}, ["`network.allow` from `mine`"]),
    "a shorter allow-list is stricter": ({"shell.allow": "ab"}, {"shell.allow": "a"}, []),
    "so is one exception fewer": ({"files.except": "a"}, {}, []),
}


@pytest.mark.parametrize(("before", "now", "dropped"), CASES.values(), ids=list(CASES))
def test_only_rules_whose_loss_loosens_a_bound_are_named(before, now, dropped):
    assert dropped_limits(policy(before), policy(now)) == dropped
