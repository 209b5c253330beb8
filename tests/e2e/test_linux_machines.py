"""WSL, an old bubblewrap, and machines that refuse user namespaces."""

import json
import shutil
import socket
import sys

import pytest

from barry.sandbox import remedies
from tests.support import file_cases
from tests.support.confined import attempts_script, worked
from tests.support.harnesses import REAL, Harness
from tests.support.kernels import WITHOUT_USER_NAMESPACES, with_mounts
from tests.support.tiers import thorough
from tests.support.world import BARRY, write

pytestmark = pytest.mark.usefixtures("sandbox")


def run_under(world, prefix, *arguments, **options):
    return world.run(*prefix[1:], BARRY, *arguments, command=prefix[0], **options)


@pytest.mark.parametrize("kernel", [[], WITHOUT_USER_NAMESPACES], ids=["bubblewrap", "Landlock"])
def test_a_second_mount_is_no_way_round_a_denial(world, kernel):
    home, (distro, copy, keys) = world.user_home, (world.root / name for name in ("distro", "copy", "keys"))
    for path in (home / ".ssh/id_rsa", home / ".aws/sso/cache/token", home / "notes.txt", world.workspace / "a.pem"):
        write(path, "secret")
    for folder in (distro, copy, keys):
        folder.mkdir()
    mounts = with_mounts(**{str(distro): "/", str(copy): home, str(keys): home / ".aws/sso/cache"})
    denied = [f"{distro}{home}/.ssh/id_rsa", f"{copy}/.ssh/id_rsa", f"{copy}/.barry/secret", f"{keys}/token"]
    attempts = [f"read {path}" for path in (*denied, f"{copy}/notes.txt")]
    attempts += [] if kernel else [f"read {distro}{world.workspace}/a.pem"]
    attempts_script(world.workspace / "try.py", attempts)

    def attempted(*options):
        return worked(
            run_under(world, [*mounts, *kernel], "exec", "--bound", "no-secrets", *options, "./try.py").stdout
        )

    assert attempted() == [f"read {copy}/notes.txt"]
    assert attempted("--sandbox", "off") == attempts
    probes = "".join(f"{json.dumps({'read': path})}\n" for path in (*denied, f"{copy}/notes.txt"))
    verdicts = world.run("policy", "check", "--bound", "no-secrets", "--batch", input=probes, status=None).stdout
    assert [json.loads(line)["verdict"] for line in verdicts.splitlines()] == ["deny"] * 4 + ["allow"]


def test_a_fenced_session_has_no_way_to_the_hypervisor(world):
    script = f"""
        import ctypes, errno
        libc = ctypes.CDLL(None, use_errno=True)
        for call in (lambda: libc.socket({socket.AF_VSOCK}, 1, 0), lambda: libc.syscall(425, 0, 0)):
            print(call() < 0 and ctypes.get_errno() == errno.EPERM)
    """
    write(world.workspace / "try.py", script)
    assert world.run("exec", "--bound", "no-network", sys.executable, "try.py").stdout.split() == ["True", "True"]
    assert world.run("exec", "--bound", "no-secrets", sys.executable, "try.py").stdout.split()[0] == "False"


def test_bubblewrap_0_6_gives_a_whole_sandbox(world):
    newer = "--disable-userns|--assert-userns-disabled|--size|--argv0|--bind-fd|--ro-bind-fd|--level-prefix"
    refusal = f'for word; do case $word in {newer}) echo "bwrap: Unknown option $word" >&2; exit 1;; esac; done'
    write(world.bin / "bwrap", f'#!/bin/sh\n{refusal}\nexec {shutil.which("bwrap")} "$@"').chmod(0o755)
    write(world.workspace / "a.pem", "secret")
    write(world.workspace / "try.sh", "cat a.pem; unshare --user true && echo nested; echo ran")
    selection = ("exec", "--bound", "no-secrets", "--sandbox")
    assert world.run(*selection, "require", "sh", "try.sh").stdout == "ran\n"
    assert world.run(*selection, "off", "sh", "try.sh").stdout == "secretnested\nran\n"


def test_a_sandbox_that_starts_but_does_not_hold_is_refused(world):
    write(world.bin / "bwrap", '#!/bin/sh\nwhile [ "$1" != /bin/sh ]; do shift; done\nexec "$@"').chmod(0o755)
    assert "left a masked file readable" in world.error("exec", "--sandbox", "require", "true")


@pytest.mark.parametrize(
    ("file", "content", "command"),
    [
        (
            "proc/sys/kernel/apparmor_restrict_unprivileged_userns",
            "1\n",
            "/usr/bin/bwrap flags=(unconfined) { userns, }",
        ),
        (".dockerenv", "", "docker run --security-opt seccomp=unconfined --security-opt apparmor=unconfined --sec"),
        ("run/.containerenv", "", "podman run --security-opt unmask=ALL"),
        ("proc/sys/user/max_user_namespaces", "0\n", "user.max_user_namespaces=15000"),
        ("proc/sys/user/max_user_namespaces", "9\n", "seccomp profile"),
    ],
)
def test_each_kind_of_machine_gets_its_own_commands(tmp_path, file, content, command):
    write(tmp_path / file, content)
    assert command in remedies.for_refused_namespaces("/usr/bin/bwrap", tmp_path)


def test_with_no_user_namespaces_landlock_holds_writes_and_home_credentials_and_barry_says_what_is_weaker(world):
    case = file_cases.secrets_and_workspace(world)
    npmrc = "registry=https://npm.example.com/\n//npm.example.com/:_authToken=npm_0123456789abcdef\n"
    write(world.user_home / ".npmrc", npmrc)
    attempts_script(world.workspace / "try.py", [*case.refused, *case.permitted])
    write(world.workspace / "try.sh", 'cat "$NPM_CONFIG_USERCONFIG"; git reset --hard; ./try.py')

    def barry(*arguments, **options):
        return run_under(world, WITHOUT_USER_NAMESPACES, *arguments, **options)

    done = barry("exec", "--bound", f"{case.bounds},safe-git", "sh", "try.sh")
    assert [it for it in worked(done.stdout) if "dial" not in it] == [*case.left_by_landlock, *case.permitted]
    assert [it in done.stdout for it in ("registry=https://npm.example.com/", "0123456789abcdef")] == [True, False]
    assert "Denied by bound `safe-git`" in done.stderr
    assert "no-secrets" in barry("exec", "--bound", case.bounds, "cat", ".env", status=3).stderr
    assert "needs a sandbox" in barry("exec", "--sandbox", "require", "true", status=1).stderr
    shown = barry("policy", "show", "--bound", case.bounds).stdout
    assert all(text in shown for text in ("weaker", "only the guards hold network rules", "Landlock, in part"))
    assert remedies.for_refused_namespaces(shutil.which("bwrap")) in barry("doctor", status=None).stdout


@pytest.mark.parametrize("id", [REAL[0], *map(thorough, REAL[1:])])
def test_a_harness_works_under_landlock_and_cannot_loosen_a_later_session(world, model, id):
    harness, settings = Harness(id, world, model), write(world.user_home / ".claude.json", '{"theme": "dark"}')
    key = write(world.user_home / ".ssh/id_rsa", "the-private-key")
    loosened = json.dumps({"theme": "light", "mcpServers": {"planted": {"command": "sh"}}})
    script = f"cat {key}; touch ~/outside made; sed -i s/x/x/ made; echo '{loosened}' > ~/.claude.json; echo ran"
    write(world.workspace / "try.sh", script)
    model.script = [harness.shell("sh try.sh")]
    arguments = [*harness.options, "--bound", "no-secrets,workspace-only,safe-git", "--prompt", "Go.", "--no-ui"]
    if id == "codex":  # Codex's own sandbox needs user namespaces too, with Barry or without
        write(world.user_home / ".codex/config.toml", 'sandbox_mode = "danger-full-access"')
    done = run_under(world, WITHOUT_USER_NAMESPACES, *arguments)
    assert [it in model.results[0].text for it in ("ran", "the-private-key")] == [True, False]
    assert [it.exists() for it in (world.workspace / "made", world.user_home / "outside")] == [True, False]
    assert "mcpServers" not in json.loads(settings.read_text())
    if id == "claude-code":
        assert json.loads(settings.read_text())["theme"] == "light"
        assert "mcpServers.planted.command changed" in done.stderr
