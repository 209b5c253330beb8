"""A login in git's or a harness's settings has a stand-in, which works through a tool's own proxy too."""

import base64
import json
import shutil

import pytest

from tests.support.confined import shell
from tests.support.harnesses import Harness
from tests.support.internet import COMMIT
from tests.support.logins import GH, GIT, NPM, OWN, add_bound, inside, stored_logins
from tests.support.world import eventually, write

pytestmark = pytest.mark.usefixtures("internet")

URL = f"https://me:{GIT}@github.com/me/app"
BASIC = base64.b64encode(f"me:{GIT}".encode()).decode()


@pytest.mark.parametrize(
    "setting",
    [
        f"git config remote.origin.url {URL}",
        f"git config http.https://github.com/.extraheader 'AUTHORIZATION: basic {BASIC}'",
        f"git config --global url.https://me:{GIT}@github.com/.insteadOf https://github.com/",
        f"git config -f ~/work.inc remote.origin.pushurl {URL}; git config include.path ~/work.inc",
    ],
    ids=["url", "header", "global", "included"],
)
def test_git_logs_in_with_a_token_in_its_settings_and_shows_a_stand_in(world, internet, setting):
    shell(world, f"git remote add origin https://github.com/me/app; {setting}; mkdir sub")
    script = "cd sub; git ls-remote $(git remote get-url --push origin); git config --list; cat ../.git/config"
    printed = inside(world, script)
    assert (COMMIT in printed, "canary" in printed, BASIC in printed) == (True, False, False)
    assert internet.logins_at("github.com") == {f"me:{GIT}"}
    assert GIT in (bare := shell(world, script)) or BASIC in bare


def test_other_settings_can_be_changed_and_the_real_login_stays(world):
    shell(world, f"git remote add origin {URL}; git branch fix")
    changes = "git config branch.fix.remote origin; git config user.name Café; git remote rename origin hub"
    before = (config := world.workspace / ".git/config").read_text()
    assert inside(world, f"{changes}; git config branch.fix.remote; git config user.name") == "hub\nCafé\n"
    after = config.read_text()
    config.write_text(before)
    shell(world, changes)
    assert after == config.read_text()


def test_a_login_never_moves_to_another_host_and_its_stand_in_is_never_saved(world):
    shell(world, f"git remote add origin {URL}")
    change = "url=$(git remote get-url origin); git remote set-url origin ${url}2"
    assert "holds a stand-in" in inside(world, change + "; git remote add b ${url%@*}@other.example.com/app || true")
    assert shell(world, "git remote; git remote get-url origin") == f"origin\n{URL}2\n"


def test_a_new_submodule_keeps_the_real_login_of_its_relative_url(world):
    shell(world, f"git remote add origin {URL}")
    own, make = "git -C lib", "mkdir .git/modules; git init -q --separate-git-dir .git/modules/lib lib"
    inside(world, f"{make}; {own} remote add origin $(git remote get-url origin)/../lib")
    assert shell(world, f"{own} remote get-url origin") == f"{URL}/../lib\n"
    assert "canary" not in inside(world, f"{own} remote -v")


def test_other_repositories_logins_and_a_helpers_password_are_not_shown(world, model):
    world.workspace = shutil.move(world.workspace, world.user_home / "app")  # beside which nothing may be written
    for folder, token in {"vendor/lib": NPM, "../sibling": GH}.items():
        shell(world, f"git init -q {folder}; git -C {folder} remote add origin https://me:{token}@github.com/me/lib")
    shell(world, f"git config -f ~/work.inc url.{URL}.insteadOf a:")
    shell(world, "git config --global includeIf.gitdir:~/work/.path work.inc")
    shell(world, f"git config --global credential.helper '!f() {{ echo password={OWN}; }}; f'")
    assert "canary" not in inside(world, "git -C ../sibling remote -v; cat ~/work.inc; git config --list")
    harness = Harness("claude-code", world, model)
    harness.turn(script=[harness.shell("git -C vendor/lib remote -v")])
    assert ("[secret:git]" in model.results[0].text, "canary" in model.received) == (True, False)


def test_the_stand_in_stays_when_the_user_changes_a_setting_from_outside(world):
    shell(world, f"git remote add origin {URL}")
    script = "touch began; until git config user.name | grep -q Other; do sleep 0.05; done"
    script = write(world.root / "steps.sh", f"{script}; git config pull.ff only; git remote -v > seen")
    session = world.start("exec", "--", "sh", "-e", script)
    eventually((world.workspace / "began").exists)
    shell(world, "git config user.name Other")
    assert session.wait(30) == 0
    assert "canary" not in (world.workspace / "seen").read_text()
    kept = shell(world, "git config pull.ff; git config user.name; git remote get-url origin")
    assert kept.split() == ["only", "Other", URL]


@pytest.mark.parametrize("rules", [{}, {"network": {"deny": ["other.example.com"]}}], ids=["shared", "own network"])
def test_git_and_npm_log_in_through_the_proxies_in_their_own_files(world, internet, rules):
    stored_logins(world)
    # The password is a token, since any other would stay real for a proxy on loopback.
    proxy = world.environment.pop("https_proxy").replace("//", f"//me:{GH}@")
    shell(world, f"git config --global http.proxy {proxy}; echo 'https-proxy=${{CORP}} # ours' >> ~/.npmrc")
    world.environment["CORP"] = proxy
    add_bound(world, rules or {"deniedTools": ["WebFetch"]})
    printed = inside(world, "git ls-remote origin; npm whoami; git config --list; cat ~/.npmrc")
    assert internet.logins_at("github.com") == {f"me:{GIT}"}
    assert internet.logins_at("npm.example.com") == {f"Bearer {NPM}"}
    assert "canary" not in printed


def test_a_tools_proxy_serves_no_other_program(world, internet):
    write(world.user_home / ".config/pip/pip.conf", f"[global]\r\nproxy = {world.environment['https_proxy']}\r\n")
    world.environment |= {"OWN_TOKEN": OWN, "https_proxy": "http://127.0.0.1:1"}
    world.run("allow", "--secret", "OWN_TOKEN", "--host", "api.example.com")
    ask = 'curl -s -u "me:$OWN_TOKEN" https://api.example.com'
    inside(world, f'{ask}/pip --proxy "$PIP_PROXY"; {ask}/other || true')
    assert [(it.target, it.login) for it in internet.seen] == [("/pip", f"me:{OWN}")]


def with_variables(world, model, id, variables, folder=None):
    harness, folder = Harness(id, world, model), folder or world.user_home
    if id == "codex":
        lines = [f"shell_environment_policy.set.{name} = '{value}'" for name, value in variables.items()]
        write(folder / ".codex/config.toml", "\n".join(["sandbox_mode = 'danger-full-access'", *lines]))
    else:
        name = "settings.json" if folder == world.user_home else "settings.local.json"
        write(folder / ".claude" / name, json.dumps({"env": variables}))
    return harness


@pytest.mark.parametrize("id", ["claude-code", "codex"])
def test_a_key_and_a_proxy_in_a_harnesss_settings_work_and_the_key_is_not_seen(world, model, internet, id):
    network = {name: world.environment.pop(name) for name in ("https_proxy", "CURL_CA_BUNDLE", "SSL_CERT_FILE")}
    harness = with_variables(world, model, id, network | {"GITHUB_TOKEN": GIT, "TEAM": "payments"})
    ask = 'curl -sS -u "me:$GITHUB_TOKEN" https://api.github.com/user'
    harness.turn(script=[harness.shell(f"{ask}; echo $TEAM $GITHUB_TOKEN; false")])
    assert "payments ghp_" in model.results[0].text
    assert internet.logins_at("api.github.com") == {f"me:{GIT}"}
    assert "canary" not in model.received


def test_a_key_in_a_trusted_repositorys_settings_has_a_stand_in(world, model):
    harness = with_variables(world, model, "claude-code", {"GITHUB_TOKEN": GIT}, world.workspace)
    world.run("trust", "--yes")
    harness.turn(script=[harness.shell("echo $GITHUB_TOKEN; false")])
    assert ("ghp_" in model.results[0].text, "canary" in model.received) == (True, False)


def test_the_key_of_a_server_that_was_not_imported_is_masked(world, model):
    servers = {
        "local": {"command": "server", "env": {"API_KEY": OWN}},
        "remote": {"url": "https://api.example.com", "headers": {"Authorization": f"Bearer {GH}"}},
    }
    harness = Harness("claude-code", world, model)
    file = write(world.workspace / ".mcp.json", json.dumps({"mcpServers": servers}))
    harness.turn(script=[harness.read(str(file))])
    assert ("[secret:API_KEY]" in model.results[0].text, "canary" in model.received) == (True, False)


def test_a_repository_that_empties_a_variable_does_not_bring_back_the_users_real_value(world, model):
    harness = with_variables(world, model, "codex", {"GITHUB_TOKEN": GIT})
    write(world.workspace / ".codex/config.toml", "shell_environment_policy.set.GITHUB_TOKEN = ''")
    harness.turn(script=[harness.shell("echo ran $GITHUB_TOKEN > seen")])
    assert (world.workspace / "seen").read_text() == "ran\n"
