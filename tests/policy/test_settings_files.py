"""Under `no-secrets`, a file of settings is denied only if it holds a secret."""

import pytest

from barry.policy.decide import decide_with_full_budget
from barry.protocol.policy import Call, FileUse
from tests.support.world import write

URL = "https://{}a.example/simple"
FILES = {
    "home/.config/pip/pip.conf": (f"[global]\nindex-url = {URL}\n", "me:abc@"),
    "home/.pip/pip.conf": (f"[global]\nindex-url = {URL}\n", "me:abc@"),
    "home/.config/uv/uv.toml": (f'[[index]]\nurl = "{URL}"\ndefault = true\n', "me:abc@"),
    "home/.config/pnpm/rc": ("store-dir=/a\n{}", "//a.example/:_authToken=abc"),
    "home/.config/pnpm/auth.ini": ("{}", "//a.example/:_authToken=abc"),
    "home/.yarnrc": ("lastUpdateCheck 1700000000000\n{}", '_authToken "abc"'),
    "home/.pg_service.conf": ("[shop]\nhost=db.example.com\n{}", "password=abc"),
    "home/.dbt/profiles.yml": ("shop:\n  target: dev\n{}", "  password: abc"),
    "home/.nuget/NuGet/NuGet.Config": (f'<add key="a" value="{URL}" protocolVersion="3" />', "me:abc@"),
    "work/.flaskenv": ("FLASK_APP=shop\n{}", "SECRET_KEY=abc"),
    "work/api/auth.json": ('{{{}"password": "Your password"}}', '"bearer": {"a.example": "abc"}, '),
}


@pytest.mark.parametrize("name", FILES)
def test_only_with_a_secret(own_machine, name):
    def verdicts(text):
        path, compiled = str(write(own_machine.root / name, text)), own_machine.compiled(shipped=["no-secrets"])
        calls = (Call(files=(FileUse(path, access),)) for access in ("read", "write"))
        return {decide_with_full_budget(compiled, call).verdict for call in calls}

    template, secret = FILES[name]
    assert (verdicts(template.format("")), verdicts(template.format(secret))) == ({"allow"}, {"deny"})
