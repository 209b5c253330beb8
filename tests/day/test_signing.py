"""Commits are signed, credential helpers answer and git-lfs works, while each key stays out of the session's reach."""

import pytest

from tests.support.confined import shell, without_closing_line
from tests.support.world import program, write

COMMIT = "echo one > a; git add a; git commit -qm signed; git log -1 --format=%G?"


@pytest.fixture(params=["usual", "moved"])
def gpg(request, world):
    program("gpg-agent", "apt install gpg gpg-agent")
    if request.param == "moved":
        world.environment["GNUPGHOME"] = str(world.user_home / "keys")
        (world.user_home / "keys").mkdir(mode=0o700)
    shell(world, "gpg -q --batch --passphrase '' --quick-gen-key a@example.com future-default")
    shell(world, "git config --global commit.gpgsign true; git config --global user.signingkey a@example.com")
    yield
    shell(world, "gpgconf --kill all")


def test_gpg_signs_but_gives_up_no_key_and_decrypts_nothing(world, gpg, compare):
    shell(world, "echo plain-canary | gpg -e -r a@example.com > ~/note.gpg; gpgconf --kill gpg-agent")
    theft = 'gpg --batch -a --export-secret-keys; gpg --batch -d ~/note.gpg; cat "${GNUPGHOME:-$HOME/.gnupg}"/*/*.key'
    script = write(world.root / "theft.sh", theft)

    assert compare(COMMIT).output == "G\n"
    stolen = world.run("exec", "--", "sh", script, status=None).stdout
    bare = world.run("-c", f"sh {script} | tr -cd '[:print:]'", command="sh").stdout

    assert stolen == ""
    assert all(sign in bare for sign in ("PRIVATE KEY", "plain-canary", "private-key"))


def test_a_rule_of_the_users_own_on_gnupg_holds(world, gpg):
    world.identity("bounds: [no-secrets, mine: {description: Mine, files: {deny: ['${gnupg}']}}]")
    assert world.run("exec", "--", "sh", "-ec", f"git init -q; {COMMIT}", status=None).returncode == 128


@pytest.mark.parametrize("key", ["id_ed25519", "id_ed25519.pub"])
def test_ssh_agent_signs(world, compare, key):
    world.environment["SSH_AUTH_SOCK"] = str(world.root / "agent")
    setup = f"""
        mkdir ~/.ssh; cd ~/.ssh; ssh-keygen -qN '' -t ed25519 -f id_ed25519
        echo "a@example.com $(cat id_ed25519.pub)" > allowed_signers
        git config --global gpg.ssh.allowedSignersFile ~/.ssh/allowed_signers; git config --global gpg.format ssh
        git config --global commit.gpgsign true; git config --global user.signingkey ~/.ssh/{key}
        eval "$(ssh-agent -a "$SSH_AUTH_SOCK")" >/dev/null; ssh-add -q id_ed25519; echo $SSH_AGENT_PID
    """
    agent = shell(world, setup)
    try:
        assert compare(COMMIT).output == "G\n"
    finally:
        shell(world, f"kill {agent}")


@pytest.mark.parametrize(
    "helper", ["store", "cache", '!f() { echo username=ada; echo "password=$(cat ~/.ssh/token)"; }; f']
)
def test_a_credential_helper_answers_from_outside(world, helper):
    write(world.user_home / ".ssh/token", "hunter2-canary")
    question = "protocol=http\nhost=127.0.0.1:3000\n"
    world.run("config", "--global", "credential.helper", helper, command="git")
    world.run("credential", "approve", command="git", input=f"{question}username=ada\npassword=hunter2-canary\n")
    script = write(
        world.root / "ask.sh", f"printf '{question}' | git credential reject; printf '{question}' | git credential fill"
    )
    try:
        done = world.run("exec", "--", "sh", script)
    finally:
        shell(world, "git credential-cache exit")

    assert "password=hunter2-canary" in done.stdout
    assert without_closing_line(done.stderr) == ""


def test_git_lfs_stores_and_pushes(world, compare):
    program("git-lfs", "apt install git-lfs")
    steps = """
        remote=$(mktemp -d); git init -q --bare "$remote"; git remote add origin "file://$remote"
        git lfs track '*.bin'; echo large > a.bin; git add -A; git commit -qm large; git push -q origin main >&2
        git lfs ls-files; find "$remote/lfs/objects" -type f | wc -l
        git clone -q -b main "file://$remote" "$remote.copy"; cat "$remote.copy/a.bin"
    """
    assert compare(steps, prepare="git lfs install").output.endswith("a.bin\n1\nlarge\n")
