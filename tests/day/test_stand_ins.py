"""Real clients log in from a default session, which never holds a real secret."""

import hashlib
import json
import re
import subprocess
from pathlib import Path

import pytest

from barry.sandbox.certificates import system_bundle
from tests.support.confined import shell
from tests.support.harnesses import REAL, REAL_ROWS, Harness
from tests.support.internet import COMMIT
from tests.support.logins import GH, GIT, NPM, OWN, STRIPE, add_bound, inside, stored_logins
from tests.support.model import use
from tests.support.runs import add_action
from tests.support.servers import free_port
from tests.support.tiers import thorough
from tests.support.world import eventually, new_node, program, write

pytestmark = pytest.mark.usefixtures("internet")

ENV = f"PORT=3000\nexport STRIPE_SECRET_KEY='{STRIPE}'\nDATABASE_URL=postgres://app:local-pw1@localhost/app\n"
CURL = 'curl -sS -H "Authorization: Bearer $OWN_TOKEN"'


@pytest.fixture
def own_token(world):
    world.environment["OWN_TOKEN"] = OWN
    world.run("allow", "--secret", "OWN_TOKEN", "--host", "api.example.com")


def test_gh_git_and_npm_use_the_users_stored_logins(world, internet):
    stored_logins(world)

    printed = inside(
        world,
        """
        gh --version; gh api user; git ls-remote origin; npm config get registry; npm whoami
        gh auth token; printf 'url=https://github.com\\n\\n' | git credential fill
        cat ~/.npmrc ~/.git-credentials ~/.config/gh/hosts.yml
        """,
    )

    assert internet.logins_at("api.github.com") == {f"token {GH}"}
    assert internet.logins_at("github.com") == {f"me:{GIT}"}
    assert internet.logins_at("npm.example.com") == {f"Bearer {NPM}"}
    assert f"{COMMIT}\trefs/heads/main\nhttps://npm.example.com/\nme\ngho_" in printed
    assert "canary" not in printed + json.dumps(world.json("audit"))
    assert not [path for path in world.files_holding("canary") if path.startswith(".barry")]


def test_a_login_that_the_identity_does_not_list_is_not_used(world, internet):
    stored_logins(world)
    path = world.home.identities / "personal/identity.yaml"
    path.write_text(re.sub(r"logins:.*\n(?: *- .*\n)*", "logins: [npm]\n", path.read_text()))
    printed = inside(world, "gh api user; git ls-remote origin || true")
    assert "`barry allow --secret git --host github.com`" in printed
    assert internet.logins_at("api.github.com")
    assert "canary" not in str(internet.seen)


@pytest.mark.parametrize("sandbox", ["auto", thorough("off")])
def test_curl_python_and_node_log_in_and_another_host_gets_the_stand_in(world, internet, own_token, sandbox):
    (world.bin / "node").symlink_to(new_node())
    python = "import os, urllib.request as u; print(u.urlopen(u.Request('https://api.example.com/python', headers={'Authorization': 'Bearer ' + os.environ['OWN_TOKEN']})).read())"  # noqa: E501
    node = "fetch('https://api.example.com/node', {headers: {authorization: 'Bearer ' + process.env.OWN_TOKEN}}).then(it => it.text()).then(console.log)"  # noqa: E501

    printed = inside(
        world,
        f"""
        echo $OWN_TOKEN
        {CURL} "https://api.example.com/curl?key=$OWN_TOKEN"; curl -sS -u me:$OWN_TOKEN https://api.example.com/basic
        python3 -c "{python}"; node -e "{node}"
        {CURL} https://other.example.com/
        """,
        "--sandbox",
        sandbox,
    )

    stand_in, bearer = printed.split()[0], f"Bearer {OWN}"
    assert [(it.target, it.login) for it in internet.seen] == [
        (f"/curl?key={OWN}", bearer),
        ("/basic", f"me:{OWN}"),
        ("/python", bearer),
        ("/node", bearer),
        ("/", f"Bearer {stand_in}"),
    ]
    assert len(stand_in) == len(OWN)
    assert "canary" not in printed


def test_a_secret_never_comes_back_and_streams_uploads_and_websockets_work(world, internet, own_token):
    (world.bin / "node").symlink_to(new_node())
    (upload := world.root / "upload").write_bytes(bytes(range(256)) * 120_000)
    node = "const s = new WebSocket('wss://api.example.com/socket', {headers: {authorization: process.env.OWN_TOKEN}}); s.onopen = () => s.send('ping '); s.onmessage = it => console.log(it.data)"  # noqa: E501

    stand_in, packed, streamed, _, digest, frame = inside(
        world,
        f"""
        echo $OWN_TOKEN
        for path in gzip stream redirect; do {CURL} -L --compressed https://api.example.com/$path; echo; done
        {CURL} -T {upload} https://api.example.com/digest; echo
        node --no-warnings -e "{node}"
        """,
    ).splitlines()

    assert json.loads(packed)["login"] == json.loads(streamed)["login"] == f"Bearer {stand_in}"
    assert [it.target for it in internet.seen if it.host == "other.example.com"] == [f"/landing?key={stand_in}"]
    assert digest == hashlib.sha256(upload.read_bytes()).hexdigest()
    assert frame == f"ping {stand_in}"
    assert internet.logins_at("api.example.com") == {f"Bearer {OWN}", OWN}


def test_a_server_that_can_not_be_verified_gets_nothing(world, internet, own_token):
    internet.untrusted.add("api.example.com")
    assert "can't verify" in inside(world, f"{CURL} -k https://api.example.com/")
    assert internet.seen == []


def test_tls_is_opened_only_for_a_secrets_hosts_and_its_key_stays_outside(world, own_token):
    issuers = "for host in api other; do curl -sv https://$host.example.com 2>&1 | grep -o 'issuer:.*'; done"
    own, other, *rest = inside(world, f"{issuers}; grep -rsl 'PRIVATE KEY' $BARRY_HOME || true").splitlines()
    assert ("company" in own, "company" in other, rest) == (False, True, [])


def test_a_client_that_trusts_only_the_systems_bundle_reaches_an_opened_host(world, internet, own_token):
    before = Path(system_bundle()).read_bytes()
    inside(world, f"env -u SSL_CERT_FILE -u CURL_CA_BUNDLE {CURL} https://api.example.com/")
    assert (internet.logins_at("api.example.com"), Path(system_bundle()).read_bytes()) == ({f"Bearer {OWN}"}, before)


def test_a_development_server_is_still_reachable_from_the_host(world, own_token):
    port = free_port()
    world.start("exec", "--", "python3", "-m", "http.server", "-b", "127.0.0.1", port)
    assert eventually(lambda: ".gitignore" in shell(world, f"curl -s http://127.0.0.1:{port}/ || true"))


def test_a_repositorys_key_goes_to_its_well_known_host_only_under_trust(world, internet):
    write(world.workspace / ".env", ENV)
    charge = '. ./.env; curl -sS -u "$STRIPE_SECRET_KEY:" https://api.stripe.com/v1/charges'
    inside(world, charge)
    assert "canary" not in internet.seen[0].login
    world.run("trust", "--yes")
    assert "canary" not in inside(world, charge)
    assert internet.seen[1].login == f"{STRIPE}:"


def test_another_projects_key_is_not_swapped_even_under_trust(world, internet):
    write(world.workspace / "../api/.env", ENV)
    write(world.workspace / ".env", f"STRIPE_SECRET_KEY={STRIPE}x\n")
    world.run("trust", "--yes")
    charge = '. {}/.env; curl -sS -u "$STRIPE_SECRET_KEY:" https://api.stripe.com/v1/charges'
    inside(world, f"{charge.format('../api')}; {charge.format('.')}")
    assert ["canary" in it.login for it in internet.seen] == [False, True]


def test_a_credential_file_that_a_variable_has_moved_gets_stand_ins(world, internet):
    program("gh", "apt install gh")
    write(world.user_home / "work login/hosts.yml", f"github.com:\n    oauth_token: {GH}\n    user: me\n")
    clusters = [write(world.user_home / f"clusters/{name}", f"users:\n- user:\n    token: {OWN}\n") for name in "ab"]
    world.environment["KUBECONFIG"] = ":".join(map(str, clusters))
    path = world.home.identities / "personal/identity.yaml"
    path.write_text(path.read_text() + "variables: {GH_CONFIG_DIR: ~/work login}\n")
    output = inside(world, "gh auth token; cat ~/clusters/*; gh api user > /dev/null")
    assert (output[:4], output.count("token: "), "canary" in output) == ("gho_", 2, False)
    assert GH in str(internet.seen[-1])


@pytest.mark.parametrize("kept_in", [".profile", "dotfiles/profile"])
def test_a_shells_start_up_file_gives_the_same_stand_in(world, kept_in):
    world.environment["GITHUB_TOKEN"] = GIT
    file = write(world.user_home / kept_in, f"export GITHUB_TOKEN={GIT}\nexport GREETING=hello\n")
    if kept_in != ".profile":
        (world.user_home / ".profile").symlink_to(file)
    script = "echo $GITHUB_TOKEN; bash -lc 'echo $GITHUB_TOKEN $GREETING'"
    first, second, greeting = inside(world, script).split()
    assert (second, greeting, "canary" in first, shell(world, script).count(GIT)) == (first, "hello", False, 2)


@pytest.mark.parametrize("secret", ["", f"//npm.example.com/:_authToken={NPM}\n"])
def test_a_linked_settings_file_keeps_its_settings(world, secret):
    (world.user_home / ".npmrc").symlink_to(write(world.user_home / "dotfiles/npmrc", f"fund=false\n{secret}"))
    (world.user_home / ".boto").symlink_to(write(world.user_home / "dotfiles/boto", "[Boto]\n"))
    output = world.run("exec", "--", "sh", "-c", "cat ~/.boto ~/.npmrc").stdout
    assert (output.split()[:2], "canary" in output) == (["[Boto]", "fund=false"], False)


def test_a_moved_file_with_no_secret_can_be_changed(world):
    world.environment["KUBECONFIG"] = str(write(world.workspace / "k8s.yaml", "users: []\n"))
    assert world.run("exec", "--", "sh", "-c", "echo kind: Config >> k8s.yaml; cat k8s.yaml").stdout.endswith(
        "Config\n"
    )


def test_a_key_that_fish_has_saved_works_at_its_host(world, internet):
    program("fish", "apt install fish")
    shell(world, "fish -c 'set -Ux OPENAI_API_KEY sk-proj-Op1canary2Op3canary4'")
    script = """fish -c 'echo $OPENAI_API_KEY; curl -sS -u "$OPENAI_API_KEY:" https://api.example.com/'"""
    world.run("allow", "--secret", "OPENAI_API_KEY", "--host", "api.example.com")
    assert "canary" not in inside(world, script)
    assert internet.seen[0].login == "sk-proj-Op1canary2Op3canary4:"


def test_no_stand_in_is_committed_to_another_repository(world):
    (world.user_home / ".zshrc").symlink_to(write(world.user_home / "dotfiles/zshrc", f"export OWN_TOKEN={OWN}\n"))
    write(world.workspace / "../api/.env", ENV)
    shell(world, "git init -q ../api; cd ~/dotfiles; git init -q; git add -A; git commit -qm first")
    assert "canary" not in inside(world, "cat ~/.zshrc")
    script = 'for it in ~/dotfiles "$PWD/../api"; do cd "$it"; touch new; git add -A; git status --short; done'
    assert inside(world, script, "--name", "base", "--bound", "no-secrets") == "A  new\n" * 2


def test_an_env_file_that_is_missing_or_empty_may_be_looked_for(world):
    write(world.workspace / ".env", "")
    command = "[ -f .env.local ] && . ./.env.local; cat .env .env.test 2>/dev/null; echo ran"
    assert world.run("exec", "--", "sh", "-c", command).stdout == "ran\n"
    world.run("exec", "--", "cat", world.user_home / "far/.env", status=3)
    world.run("exec", "--sandbox", "off", "--", "sh", "-c", command, status=3)


def test_a_fresh_clones_env_file_may_be_copied_from_its_example_only(world):
    write(world.workspace / ".env.example", "PORT=1\nAPI_KEY=your-key\n")
    assert (
        world.run("exec", "--", "sh", "-c", "cp .env.example .env && cat .env").stdout == "PORT=1\nAPI_KEY=your-key\n"
    )
    write(world.workspace / ".env", ENV)
    for command in ("[ -f .env ] || cp .env.example .env", "cp -n .env.example .env || true"):
        world.run("exec", "--", "sh", "-c", command)
    assert (world.workspace / ".env").read_text() == ENV
    for command in ("cp .env.example .env", "cp .env .env.local", "cp .env.example a.env; echo KEY=$KEY >> a.env"):
        world.run("exec", "--", "sh", "-c", command, status=3)


def test_an_edited_env_file_that_git_tracks_may_be_read_as_git_has_it(world):
    shell(world, f"echo PORT=1 > .env; git add -f .env; git commit -qm env; echo KEY={OWN} >> .env")
    assert world.run("exec", "--", "cat", ".env").stdout == "PORT=1\n"


def test_a_secret_that_no_proxy_can_swap_is_revealed_on_request(world):
    write(world.workspace / ".env", f"{ENV}SIGNING_KEY={OWN}\n")
    assert "canary" not in inside(world, "cat .env")
    world.run("allow", "--secret", "SIGNING_KEY")
    assert re.findall(r"\w*canary\w*", inside(world, "cat .env")) == [OWN]


def test_a_projects_tests_load_their_settings_as_they_do_bare(world, compare):
    env = f"\\357\\273\\277# mine\\r\\nPORT=3000\\r\\nexport NAME='café au lait'\\r\\nAPI_KEY=\\\"{STRIPE}\\\"\\r\\n"
    check = "const e = process.env; console.log(e.PORT, e.NAME, e.API_KEY.length, e.API_KEY.startsWith('sk_test_'))"
    outcome = compare(
        f'{new_node()} --env-file=.env -e "{check}"; rm -rf node_modules; git status --short',
        prepare=f'printf ".env\\nnode_modules\\n" > .gitignore; printf "{env}" > .env\n'
        "mkdir -p node_modules/x; cp .env node_modules/x",
    )
    assert outcome.output == f"3000 café au lait {len(STRIPE)} true\n"


def test_a_named_secret_has_a_stand_in_in_an_env_file(world):
    write(world.workspace / ".env", "DB=canaryone\nPAY=canarytwo\nNAME=shop\n")
    add_bound(world, {"secrets": {"standIn": ["DB"]}})
    world.run("allow", "--secret", "PAY", "--host", "api.stripe.com")
    assert re.fullmatch(r"DB=(?!canary)\w+\nPAY=(?!canary)\w+\nNAME=shop\n", inside(world, "cat .env"))


def test_pip_logs_in_with_the_password_in_its_index_url(world, internet):
    write(world.user_home / ".config/pip/pip.conf", f"[global]\nindex-url = https://me:{OWN}@api.example.com/simple\n")
    printed = inside(world, "curl -sS $(grep -o 'https.*' ~/.config/pip/pip.conf); cat ~/.config/pip/pip.conf")
    assert (internet.logins_at("api.example.com"), "canary" in printed) == ({f"me:{OWN}"}, False)


@pytest.mark.parametrize(
    "rules",
    [{"deniedTools": ["WebFetch"]}, {"network": {"deny": ["other.example.com"]}}],
    ids=["shared", "own network"],
)
def test_npm_gets_through_its_own_proxy_without_seeing_the_password(world, internet, rules):
    # The password is a token, since any other would stay real for a proxy on loopback.
    del world.environment["https_proxy"]
    world.environment["npm_config_https_proxy"] = f"http://me:{GH}@127.0.0.1:{internet.server_port}"
    npmrc = f"registry=https://npm.example.com/\ncafile={world.root}/company.crt\n"
    write(world.user_home / ".npmrc", npmrc + "fetch-retries=0\nupdate-notifier=false\n")
    add_bound(world, rules)
    printed = inside(world, "printenv npm_config_https_proxy; npm ping")
    assert ([it.host for it in internet.seen], "canary" in printed) == (["npm.example.com"], False)


@pytest.mark.parametrize(("place", "arguments"), [("path", "/$OWN_TOKEN"), ("body", "/ -d key=$OWN_TOKEN")])
def test_a_stand_in_that_its_own_host_gets_unchanged_is_explained(world, internet, own_token, place, arguments):
    printed = inside(world, f"curl -sS https://api.example.com{arguments}")
    assert f"unchanged in the request's {place}" in printed
    assert [row["verdict"] for row in world.json("audit") if row["tool"] == "stand-in"] == ["deny"]
    assert "canary" not in str(internet.seen)


def test_a_token_in_gits_writable_settings_is_masked(world, model):
    shell(world, f"git remote add origin https://me:{GIT}@github.com/me/app")
    shell(world, f"git config http.extraheader 'Authorization: Bearer {OWN}'")
    harness = Harness("claude-code", world, model)
    harness.turn("--name", "base", "--bound", "no-secrets", script=[harness.shell("git remote -v; git config --list")])
    assert "https://me:[secret:git]@github.com/me/app" in model.results[0].text
    assert "canary" not in model.received


def test_an_imported_servers_token_is_masked_in_a_file_that_the_harness_reads(world, model):
    path = world.home.identities / "personal/identity.yaml"
    path.write_text(path.read_text() + "secrets: {SERVER_TOKEN: {in: .env, bags_only: true}}\n")
    world.run("secret", "set", "SERVER_TOKEN", input=OWN)
    harness, file = Harness("claude-code", world, model), write(world.workspace / "servers.json", OWN)
    writes = [
        use("Write", file_path=str(it), content="[secret:SERVER_TOKEN]") for it in (file, file.with_name("notes"))
    ]
    harness.turn(script=[harness.read(str(file)), *writes])
    assert (file.read_text(), file.with_name("notes").exists()) == (OWN, True)
    assert "[secret:SERVER_TOKEN]" in model.results[0].text
    assert "canary" not in model.received


def test_doctor_names_the_stand_ins_when_a_test_fails_only_in_a_session(world):
    def fix_for(test):
        return json.loads(world.run("doctor", "--project", "--json", "--", test, status=1).stdout)[-1]["fix"]

    assert "stand-in" not in fix_for('test -z "$BARRY_SESSION"')
    write(world.workspace / "api/.env", f"SIGNING_KEY={OWN}\n")
    assert re.search("stand-ins for SIGNING_KEY.*`barry allow --secret NAME`", fix_for("grep -qr canary api"))


def test_a_write_to_an_env_file_fails_aloud_and_changes_nothing(world):
    path = write(world.workspace / ".env", ENV)
    printed = inside(world, "echo A=1 >> .env || true; sed -i s/3000/1/ .env || true; cp .env x; mv x .env || true")
    assert len([line for line in printed.splitlines() if re.search("Read-only|busy", line)]) == 3
    assert path.read_text() == ENV


def test_a_file_that_can_not_be_parsed_is_hidden_whole_and_named(world):
    write(world.workspace / ".env", f"PORT=1\nKEY='{STRIPE}\n")
    printed = inside(world, "cat .env || true")
    assert f"{world.workspace}/.env is hidden whole, since line 2" in printed
    assert "canary" not in printed


def test_masks_keep_up_with_an_editors_save_and_with_new_files(world):
    write(world.workspace / ".env", ENV)
    script = write(world.root / "steps.sh", "echo ready; read _; cat .env .env.new app/.env ~/.ssh/new")
    (world.user_home / ".ssh").mkdir()
    session = world.start("exec", "--", "sh", script)
    assert session.stdout.readline() == "ready\n"

    write(world.workspace / "saved", ENV.replace("3000", "4000")).rename(world.workspace / ".env")
    for path in (world.workspace / ".env.new", world.workspace / "app/.env", world.user_home / ".ssh/new"):
        write(path, ENV)
    printed, _ = session.communicate("\n")

    assert re.findall(r"PORT=(\d+)", printed) == ["4000", "3000", "3000"]
    assert "canary" not in printed


def test_a_rule_with_a_method_and_a_path_holds_inside_tls(world, internet):
    spellings = ("repos/a", "x/../repos/a", "%72epos//a", "Repos/a;x")
    lines = [f"curl -sS --path-as-is -X DELETE https://api.example.com/{path}" for path in (*spellings, "gists/1")]
    lines += ["curl -sS -d '' -H 'X-HTTP-Method-Override: DELETE' https://api.example.com/repos/a"]
    lines += ["curl -sS https://api.example.com/repos/a"]
    # No guard can read what such a file has curl do.
    hidden = [write(world.root / f"request-{number}", line) for number, line in enumerate(lines)]
    script = "\n".join(f"sh {path} || true" for path in hidden)
    inside(world, script)
    assert len(internet.seen) == len(lines)

    internet.seen.clear()
    add_bound(world, {"network": {"deny": ["DELETE api.example.com/repos/**"]}})
    printed = inside(world, script)

    assert [(it.method, it.target) for it in internet.seen] == [("DELETE", "/gists/1"), ("GET", "/repos/a")]
    assert printed.count("`mine`") == 5


def test_deny_write_holds_inside_tls_for_a_secrets_host(world, internet, own_token):
    add_bound(world, {"network": {"denyWrite": True}})
    printed = inside(world, f"{CURL} https://api.example.com/read; {CURL} -d x https://api.example.com/write")
    assert [it.target for it in internet.seen] == ["/read"]
    assert "`mine`" in printed


@pytest.mark.parametrize("id", REAL_ROWS)
def test_the_model_is_sent_no_real_value(world, model, internet, own_token, id):
    write(world.workspace / ".env", ENV)
    stored_logins(world)
    write(world.workspace / "old.log", f"logged in with {OWN}\n")
    harness = Harness(id, world, model)
    write(world.user_home / ".codex/config.toml", "sandbox_mode = 'danger-full-access'")
    commands = ("printenv | grep OWN_; gh auth token", f"{CURL} https://api.example.com/", "cat old.log")
    script = [harness.read(str(world.workspace / ".env")), *map(harness.shell, commands)]
    script += [harness.shell(f"{CURL} https://other.example.com/"), harness.shell("echo A=1 >> .env")]

    harness.turn(script=script)

    env, variables, answer, log, *_ = (it.text for it in model.results)
    assert all(setting in env for setting in ("PORT=3000", "sk_test_", "local-pw1@localhost"))
    assert "OWN_TOKEN=" in variables
    assert "gho_" in variables
    assert "Bearer " in answer
    assert "logged in with" in log
    assert "barry allow --secret OWN_TOKEN --host other.example.com" in model.received
    assert "`no-secrets`" in model.results[-1].text
    assert internet.logins_at("api.example.com") == {f"Bearer {OWN}"}
    audit = world.json("audit")
    assert [row["verdict"] for row in audit if row["tool"] == "stand-in"].count("deny") == 1
    assert "canary" not in model.received + json.dumps(audit)


@pytest.mark.parametrize("id", [REAL[0], *map(thorough, REAL[1:])])
def test_without_a_sandbox_variables_have_stand_ins_and_files_stay_denied(world, model, id):
    write(world.workspace / ".env", ENV)
    stored_logins(world)
    harness = Harness(id, world, model)
    script = [harness.read(str(world.workspace / ".env")), harness.shell("gh auth token"), harness.shell("printenv")]

    harness.turn("--sandbox", "off", script=script, env={"OWN_TOKEN": OWN})

    assert ["`no-secrets`" in it.text for it in model.results] == [True, True, False]
    assert re.search(rf"OWN_TOKEN=\w{{{len(OWN)}}}\b", model.results[2].text)
    assert "canary" not in model.received


def test_an_identitys_secret_reaches_a_server_on_loopback_and_a_check_gets_its_stand_in(world, model, allowed):
    harness, path = Harness("claude-code", world, model), world.home.identities / "personal/identity.yaml"
    bag, check = world.bag("ops"), "validate: {command: 'echo $OWN_TOKEN > \"$BARRY_WORKSPACE/seen\"'}"
    add_action(bag, "work", f"context: none\nprompt: Work.\n{check}")
    secret = f"{{in: .env, hosts: ['127.0.0.1:{allowed.port}']}}"
    path.write_text(f"{path.read_text()}bags: [ops]\nsecrets: {{OWN_TOKEN: {secret}}}\n")
    write(path.with_name(".env"), f"OWN_TOKEN={OWN}")
    model.script = [harness.shell(f"{CURL} {allowed.url}"), harness.barry_tool("complete_action", {})]

    world.run("action", "run", "work", *harness.options)

    assert allowed.headers[0]["Authorization"] == f"Bearer {OWN}"
    seen = (world.workspace / "seen").read_text()
    assert (len(seen.strip()), "canary" in seen + model.received) == (len(OWN), False)


def test_no_checkpoint_holds_a_real_value(world):
    shell(world, "rm .gitignore")
    write(world.workspace / ".env", ENV)
    write(world.workspace / ".npmrc", f"//npm.example.com/:_authToken={NPM}\n")
    inside(world, "cat .env .npmrc > copy")
    [objects] = {path.parent for path in world.home.root.rglob("objects") if path.is_dir()}
    saved = subprocess.check_output(["git", "--git-dir", objects, "cat-file", "--batch-all-objects", "--batch"])
    assert (b"PORT=3000" in saved, b"canary" in saved) == (True, False)


def test_the_rule_alone_covers_variables_and_the_usual_files(world):
    write(world.workspace / ".env", ENV)
    world.identity("bounds: [{mine: {description: Mine, secrets: {standIn: true}}}]")
    world.environment["OWN_TOKEN"] = OWN
    printed = inside(world, "cat .env; printenv OWN_TOKEN")
    assert ("PORT=3000" in printed, "canary" in printed) == (True, False)
