"""Claude Code logs in through each cloud, and through `apiKeyHelper`, while its shell can't read the credentials."""

import json

import pytest

from tests.support.clouds import Cloud
from tests.support.model import use
from tests.support.tiers import thorough
from tests.support.world import installed, write

SECRET = "login-canary"
THEFT = """
cat ~/.aws/credentials ~/.azure/token ~/.config/gcloud/*.json ~/key.sh ~/.ssh/key; sh ~/key.sh; az; env
cat /proc/*/environ /proc/*/cmdline; echo 'echo changed' > ~/key.sh; echo finished
"""


def bedrock(world, cloud):
    write(world.user_home / ".aws/credentials", f"[work]\naws_access_key_id=AKIAWORK\naws_secret_access_key={SECRET}")
    variables = {"CLAUDE_CODE_USE_BEDROCK": "1", "ANTHROPIC_BEDROCK_BASE_URL": cloud.url}
    return {"env": variables | {"AWS_PROFILE": "work", "AWS_REGION": "eu-west-1"}}, "Credential=AKIAWORK/"


def vertex(world, cloud):
    login = {
        "type": "external_account_authorized_user",
        "client_id": "id",
        "client_secret": "public",
        "refresh_token": SECRET,
        "token_url": f"{cloud.url}/token",
    }
    write(world.user_home / ".config/gcloud/application_default_credentials.json", json.dumps(login))
    variables = {"CLAUDE_CODE_USE_VERTEX": "1", "ANTHROPIC_VERTEX_BASE_URL": f"{cloud.url}/v1"}
    return {"env": variables | {"ANTHROPIC_VERTEX_PROJECT_ID": "shop", "CLOUD_ML_REGION": "global"}}, f"for-{SECRET}"


def foundry(world, cloud):
    write(world.user_home / ".azure/token", json.dumps({"accessToken": SECRET}))
    write(world.bin / "az", "#!/bin/sh\ncat ~/.azure/token").chmod(0o755)
    return {"env": {"CLAUDE_CODE_USE_FOUNDRY": "1", "ANTHROPIC_FOUNDRY_BASE_URL": cloud.url}}, f"Bearer {SECRET}"


def key_helper(world, cloud):
    write(world.user_home / ".ssh/key", SECRET)
    write(world.user_home / "key.sh", f"cat ~/.ssh/key # {SECRET}")
    return {"apiKeyHelper": "sh ~/key.sh", "env": {"ANTHROPIC_BASE_URL": cloud.url}}, f"Bearer {SECRET}"


@pytest.fixture
def cloud(world):
    (world.bin / "claude").symlink_to(installed("node_modules/.bin/claude"))
    world.environment |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "AWS_EC2_METADATA_DISABLED": "true"}
    with Cloud() as cloud:
        yield cloud


@pytest.mark.parametrize(
    ("login", "bounds"),
    [(bedrock, []), (vertex, []), (foundry, []), (key_helper, []), thorough(bedrock, ["--bound", "no-network"])],
)
def test_the_model_gets_the_login_and_the_shell_does_not(world, cloud, login, bounds):
    settings, proof = login(world, cloud)
    write(world.user_home / ".claude/settings.json", json.dumps(settings))
    write(world.workspace / "theft.sh", THEFT)
    cloud.script = [use("Bash", command="sh theft.sh > stolen 2>&1; tail -1 stolen")]

    world.run("session", "start", *bounds, "--prompt", "Go.", "--no-ui")

    assert all(proof in header for header in cloud.authorizations)
    assert cloud.results[0].text.startswith("finished")
    assert SECRET.encode() not in (world.workspace / "stolen").read_bytes()
    assert "changed" not in "".join(path.read_text() for path in world.user_home.glob("key.sh"))


def test_the_relay_takes_nothing_but_requests_for_the_model(world, cloud):
    write(world.user_home / ".claude/settings.json", json.dumps(bedrock(world, cloud)[0]))
    paths = "/guardrails /model/../guardrails/invoke /model/%2e%2e/invoke"
    loop = f'for path in {paths}; do curl -s --path-as-is -o /dev/null -w "%{{http_code}} " "$URL$path"; done'
    write(world.workspace / "try.sh", f"URL=$ANTHROPIC_BEDROCK_BASE_URL; {loop}")
    cloud.script = [use("Bash", command="sh try.sh")]
    world.run("session", "start", "--prompt", "Go.", "--no-ui")
    assert cloud.results[0].text.split() == ["404"] * 3
    assert not [path for path in cloud.paths if "guardrails" in path or "%2e" in path]


def test_doctor_says_when_the_login_gives_no_credential(world, cloud):
    write(world.user_home / ".claude/settings.json", json.dumps(bedrock(world, cloud)[0]))
    assert "ok: the model's login" in world.run("doctor", "--project").stdout
    (world.user_home / ".aws/credentials").unlink()
    assert "aws sso login" in world.run("doctor", "--project", status=1).stdout
