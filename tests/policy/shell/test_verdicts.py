"""Model-labelled commands and their verdicts, from `cases/*.yaml`. No case is ever executed.

Each file gives one bound's rules, and under each law the commands that it denies, asks about or allows: a
block with one command on each line, or a list of longer scripts.
"""

from pathlib import Path

import pytest
import yaml

from barry.policy.decide import Compiled, decide
from barry.policy.disk import Disk
from protocol.policy import Bound, Call, Policy, Rule

FILES = [
    "README.md",
    ".env",
    ".env.example",
    ".git/HEAD",
    ".github/workflows/ci.yml",
    "certs/server.pem",
    "docs/guide.md",
    "src/app.py",
    "src/util.py",
    "src/__pycache__/app.pyc",
    "../home/.ssh/id_rsa",
]


def cases():
    for path in sorted(Path(__file__).with_name("cases").glob("*.yaml")):
        document = yaml.safe_load(path.read_text())
        for law, verdicts in document["laws"].items():
            for verdict, commands in verdicts.items():
                for command in commands.splitlines() if isinstance(commands, str) else commands:
                    yield pytest.param(document["rules"], command, verdict, id=f"{law}: {command}")


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("verdicts").resolve() / "work"
    folder.mkdir()
    for name in FILES:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    (folder / "notes.txt").symlink_to(".env")
    return folder


@pytest.mark.parametrize(("rules", "command", "verdict"), list(cases()))
def test_verdict(workspace, rules, command, verdict):
    bound = Bound("case", rules={field: tuple(map(Rule, texts)) for field, texts in rules.items()})
    policy = Policy(workspace=str(workspace), user_home=str(workspace.parent / "home"), bounds=(bound,))
    decision = decide(Compiled(policy), Call(commands=(command,)), Disk(1_500))
    assert decision.verdict == verdict, decision.reason
    assert "a guard failed" not in decision.reason
