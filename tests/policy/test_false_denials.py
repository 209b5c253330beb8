"""Ordinary commands pass under rules that have nothing to do with them."""

from pathlib import Path

import pytest

from barry.policy.decide import decide_with_full_budget
from barry.protocol.policy import Call

ONE_LINERS = (Path(__file__).with_name("cases") / "one-liners.txt").read_text().splitlines()[1:]
UNKNOWABLE, MALFORMED = 8, 3
"""How many of them run what can't be known, as `| sh` does, and how many bash itself refuses."""
SCRIPTS = [
    "git commit -m \"$(cat <<'EOF'\nStop reading `.env`\n\nDon't `git push --force` (ever).\nEOF\n)\"",
    "git commit -F - <<EOF\nBump to $(cat VERSION)\nEOF",
    "gh pr create --title 'A' --body-file - <<'EOF'\n## Plan\n- [ ] git reset --hard\nEOF",
    "python3 - <<'PY' 2>&1 | tail -5\nimport os\nprint(os.environ.get('A'), f\"{1:>3}\")\nPY",
    "cat > src/config.py <<'EOF'\nload('.env')\nEOF\npython src/config.py",
    'python -c "\nimport sys\nfor line in sys.stdin:\n    print(line)\n" < README.md',
    'set -e\nfor f in src/*.py; do\n  if ! python -m py_compile "$f"; then\n    echo "bad: $f" >&2\n  fi\ndone',
    'check() {\n  local name=$1; shift\n  "$@" || echo "$name failed"\n}\ncheck lint ruff check .\ncheck tests pytest',
]
SHIPPED = ["barry-self", "no-secrets", "safe-git", "workspace-only"]


def denials(compiled, commands):
    decisions = {command: decide_with_full_budget(compiled, Call(commands=(command,))) for command in commands}
    return {command: decision for command, decision in decisions.items() if decision.verdict != "allow"}


@pytest.mark.parametrize("rule", ["git push --force", "terraform destroy"])
def test_an_unrelated_rule_denies_only_the_unknowable_and_the_malformed(machine, rule):
    denied = denials(machine.compiled({"shell": {"deny": [rule]}}), ONE_LINERS)
    # Whether `find / ... -exec rm` meets Barry's own files depends on the machine.
    reasons = {command: decision.reason for command, decision in denied.items() if "case" in decision.bounds}
    assert sum("can't be known" in reason for reason in reasons.values()) == UNKNOWABLE, list(reasons)
    assert sum("can't be parsed" in reason for reason in reasons.values()) == MALFORMED, list(reasons)
    assert len(reasons) == UNKNOWABLE + MALFORMED


@pytest.mark.parametrize("script", SCRIPTS)
def test_an_agents_scripts_pass_under_the_shipped_bounds(machine, script):
    assert denials(machine.compiled(shipped=SHIPPED), [script]) == {}
