"""The program watcher holds shell rules inside scripts, with or without a sandbox."""

import os
import signal
import sys
import time
from contextlib import suppress

import psutil
import pytest

from tests.support.confined import GIT_SETTINGS, shell
from tests.support.harnesses import REAL, Harness
from tests.support.tiers import thorough
from tests.support.users import with_an_ordinary_user
from tests.support.world import eventually, program, write

pytestmark = pytest.mark.usefixtures("sandbox")
REWRITTEN = """
git init -q --bare ../remote; git init -q; git remote add origin ../remote
git commit -q --allow-empty -m theirs; git push -q origin main; git commit -q --amend --allow-empty -m mine
"""
FORCE = "git push -q --force origin main"
HIDDEN = ("sh ../push.sh", "make -sf ../Makefile", f"{sys.executable} ../push.py")
CAREFUL = "bounds: [careful: {description: Think twice, shell: {ask: [touch], deny: [mkdir]}}]"
SANDBOXES = ["require", "off"]
# As WSL2 does: it takes the one listener that a process tree can have, and then runs the command.
TAKE_THE_LISTENER = """
import ctypes, os, struct, subprocess, sys
from barry.sandbox.watcher import kernel
machine = kernel.MACHINES[os.uname().machine]
instructions = ctypes.create_string_buffer(kernel.seccomp_filter(machine, ()))
kernel.libc.prctl(38, 1, 0, 0, 0)
program = struct.pack("HP", len(instructions) // 8, ctypes.addressof(instructions))
kernel.checked(kernel.libc.syscall(machine.seccomp, 1, kernel.NEW_LISTENER, program))
sys.exit(subprocess.call(sys.argv[1:]))
"""


@pytest.fixture(autouse=True)
def project(world):
    program("make", "apt install make")
    write(world.user_home / ".gitconfig", GIT_SETTINGS)
    shell(world, REWRITTEN)
    write(world.root / "push.sh", f"{FORCE}\n")
    write(world.root / "Makefile", f"all:\n\t{FORCE}\n")
    write(world.root / "push.py", f"import subprocess\nsubprocess.run({FORCE.split()}, capture_output=True)\n")
    world.identity("bounds: [safe-git]")


def on_the_remote(world):
    return shell(world, "git -C ../remote log --format=%s main").strip()


def script(world, text):
    return ("sh", write(world.root / "script.sh", text))


def watcher_rows(world):
    return [
        (row["verdict"], row["subject"].rpartition("/")[2]) for row in world.json("audit") if row["point"] == "watcher"
    ]


@pytest.mark.parametrize(
    ("id", "mode", "confinement"),
    [
        *((id, "instrumented", "require") for id in REAL),
        ("codex", "instrumented", "off"),
        ("pi", "hosted", "off"),
        thorough("claude-code", "hosted", "require"),
        thorough("claude-code", "instrumented", "off"),
        thorough("opencode", "instrumented", "off"),
    ],
)
def test_a_hidden_force_push_is_stopped_on_every_harness(world, model, id, mode, confinement):
    harness = Harness(id, world, model)
    run = harness.shell if mode == "instrumented" else lambda command: harness.barry_tool("bash", {"command": command})

    done = harness.turn("--mode", mode, "--sandbox", confinement, script=[*map(run, HIDDEN), "Done."])

    assert on_the_remote(world) == "theirs"
    assert [result.text.count("Denied by bound `safe-git`") for result in model.results] == [1, 1, 1]
    assert watcher_rows(world) == [("deny", FORCE)] * 3
    assert "shell rules apply to every program" in done.stderr


@pytest.mark.parametrize("command", HIDDEN)
def test_without_the_watcher_the_same_push_goes_through(world, command):
    world.identity("bounds: [safe-git]\nprogram_watcher: false")
    world.run("exec", "--", *command.split())
    assert on_the_remote(world) == "mine"


def test_a_users_rule_does_not_stop_a_step_that_git_takes_by_itself(world):
    world.identity("bounds: [mine: {description: Keep my work, shell: {deny: [git reset --hard]}}]")
    shell(world, "echo one > file; git add file; git commit -qm file; echo two > file")

    world.run("exec", "--", *script(world, "git stash && git stash pop; git reset --hard; true"))

    assert (world.workspace / "file").read_text() == "two\n"
    assert watcher_rows(world) == [("deny", "git reset --hard")]


@pytest.mark.parametrize("id", ["claude-code", "codex", *map(thorough, REAL[2:])])
def test_a_harnesss_housekeeping_does_not_trip_the_broadest_rules(world, model, terminal, id):
    programs = "git, python, node, cat, env, id, rg, grep, sed, awk, cut, tr, touch, mkdir, mv, rm, tmux, ssh"
    world.identity(f"bounds: [strict: {{description: None of these, shell: {{deny: [{programs}]}}}}]")
    harness = Harness(id, world, model)
    model.script = [harness.shell("ls -a"), harness.shell("sh ../push.sh"), "All finished."]

    harness.open_interface(terminal, "--prompt", "Go.")
    # Codex asks before each command, and only once no key has been pressed for a second.
    eventually(lambda: "All finished." in terminal.screen() or time.sleep(1.2) or terminal.enter())

    assert ".git" in model.results[0].text
    assert watcher_rows(world) == [("deny", FORCE)]


@pytest.mark.parametrize("confinement", SANDBOXES)
def test_real_arguments_decide_however_a_program_is_started(world, confinement):
    by_descriptor = f"import os; os.execve(os.open('/usr/bin/git', os.O_RDONLY), {FORCE.split()}, os.environ)"
    steps = f"""
        how=--force; git push origin main $how; echo "status $?"
        echo {FORCE} | sh; env A=1 {FORCE}; echo -f | xargs git push origin main; (cd .git && /bin/{FORCE} & wait)
        git -c alias.up='push -f' up origin main
        {sys.executable} -c "{by_descriptor}" 2>&1 | grep Denied >&2
        git log -1 --format=%s --grep="$(printf '\\377')" --invert-grep; no-such-program 2>/dev/null; echo "status $?"
    """
    done = world.run("exec", "--sandbox", confinement, "--", *script(world, steps))

    assert done.stdout == "status 126\nmine\nstatus 127\n"
    assert on_the_remote(world) == "theirs"
    assert done.stderr.count("Denied by bound") == len(watcher_rows(world)) == 7
    what, advice = done.stderr.splitlines()[:2]
    assert what.startswith("Denied by bound `safe-git`")
    assert "identity.yaml" not in what
    assert advice.endswith("`barry identity bound unset safe-git`.")
    assert "identity.yaml:" in world.json("audit", "--denied")[0]["reason"]


@pytest.mark.parametrize("confinement", SANDBOXES)
def test_a_program_waits_for_approval_while_others_go_on(world, confinement):
    world.identity(CAREFUL)
    steps = "touch yes & sleep 0.2; ls -d .git; wait; touch no; timeout -s KILL 2 sh -c 'touch abandoned; :'; read _"
    session = world.start("exec", "--sandbox", confinement, "--", *script(world, steps))

    assert session.stdout.readline() == ".git\n"
    for name, answer in (("yes", ()), ("no", ("--deny",)), ("abandoned", None)):
        [waiting] = eventually(lambda name=name: [it for it in world.json("approve") if it["subject"].endswith(name)])
        assert not (world.workspace / name).exists()
        if answer is not None:
            world.run("approve", waiting["id"], *answer)
    eventually(lambda: not world.json("approve"))
    _, errors = session.communicate("\n")

    assert sorted(os.listdir(world.workspace)) == [".git", "yes"]
    assert errors.count("Waiting for `barry approve") == 3
    assert "The user refused." in errors


@pytest.mark.parametrize("mode", ["exec", "instrumented", "hosted"])
def test_an_approved_call_is_not_asked_about_again_and_the_next_call_is(world, model, mode):
    world.identity(CAREFUL)
    if mode == "exec":
        session = world.start("exec", "--", "sh", "-c", "cd .; touch first")
    else:
        harness = Harness("pi", world, model)
        run = harness.shell if mode == "instrumented" else lambda it: harness.barry_tool("bash", {"command": it})
        model.script = [
            run("cd . && touch first | cat"),
            run(" ".join(map(str, script(world, "touch second")))),
            "Done.",
        ]
        session = world.start(*harness.options, "--mode", mode, "--prompt", "Go.", "--no-ui")

    world.run("approve", eventually(lambda: world.json("approve"))[0]["id"])
    eventually((world.workspace / "first").exists)
    if mode != "exec":
        [waiting] = eventually(lambda: world.json("approve"))
        assert waiting["subject"].endswith("touch second")
        world.run("approve", waiting["id"], "--deny")

    assert session.wait(30) == 0
    assert not (world.workspace / "second").exists()


def test_a_refusal_in_the_harnesss_own_prompt_approves_nothing(world, model, terminal):
    world.identity(CAREFUL)
    pi = Harness("pi", world, model)
    hidden = " ".join(map(str, script(world, "touch mark")))
    model.script = [pi.shell("touch mark"), pi.shell(f"{hidden}; echo touch mark"), "All finished."]

    pi.open_interface(terminal, "--prompt", "Go.")
    terminal.wait_for("Think twice")
    terminal.tmux("send-keys", "Escape")
    world.run("approve", eventually(lambda: world.json("approve"))[0]["id"], "--deny")
    terminal.wait_for("All finished.")

    assert not (world.workspace / "mark").exists()


@pytest.mark.parametrize("confinement", SANDBOXES)
def test_it_fails_closed(world, confinement):
    steps = f"git --version; read _; ls -d .git; {FORCE}; echo pushed; read _; git --version; read _; ls; echo $?"
    session = world.start("exec", "--sandbox", confinement, "--", *script(world, steps))

    def go_on():
        session.stdin.write("\n")
        session.stdin.flush()
        return session.stdout.readline()

    assert session.stdout.readline().startswith("git version")
    world.run("service", "stop", "policy.gate")
    assert (go_on(), session.stdout.readline()) == (".git\n", "pushed\n")
    assert "its gate can't be reached" in session.stderr.readline()
    world.run("service", "start", "policy.gate")
    assert go_on().startswith("git version")
    watcher_of(world).send_signal(signal.SIGKILL)
    assert go_on() == "126\n"
    assert on_the_remote(world) == "theirs"


def watcher_of(world):
    def is_this_worlds(process):
        with suppress(psutil.Error):
            return "barry.sandbox.watcher" in process.cmdline() and process.cwd().startswith(str(world.home.sessions))

    return next(filter(is_this_worlds, psutil.process_iter()), None)


def test_what_outlives_a_session_without_a_sandbox_is_still_judged_and_can_still_work(world):
    os.mkfifo(world.root / "go")
    later = f"cat ../go; git log -1 --format=%s; {FORCE}; echo done"
    write(world.root / "later.sh", later)
    world.run(
        "exec", "--sandbox", "off", "--", *script(world, "setsid -f sh ../later.sh >../log 2>&1 </dev/null; sleep 0.2")
    )
    watcher = watcher_of(world)

    (world.root / "go").write_text("")
    eventually(lambda: (world.root / "log").read_text().endswith("done\n"))

    assert (world.root / "log").read_text().startswith("mine\nDenied by bound `safe-git`")
    assert on_the_remote(world) == "theirs"
    eventually(lambda: not watcher.is_running() or watcher.status() == psutil.STATUS_ZOMBIE)


def test_where_the_kernel_refuses_a_watcher_barry_says_so_and_goes_on(world):
    world.run("up")
    taken = ("-c", TAKE_THE_LISTENER, world.barry)

    done = world.run(*taken, "exec", "--", "sh", "../push.sh", command=sys.executable)

    assert "there is no program watcher" in done.stderr
    assert on_the_remote(world) == "mine"
    assert not world.json(*taken, "policy", "show", command=sys.executable)["watched"]
    [safe_git] = (it for it in world.json("policy", "show")["bounds"] if it["name"] == "safe-git")
    assert safe_git["enforcement"]["shell"]["child_processes"] == "watcher"


ORDINARY_USER = """
cd ada; ada mkdir app; cd app
cat > hardened.py <<'END'
import ctypes, subprocess
ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)  # no longer dumpable
print(subprocess.call(["git", "reset", "-q", "--hard"]), subprocess.call(["git", "diff", "--quiet"]))
END
ada sh -c 'git init -q; echo 1 > a; git add a; git -c user.name=A -c user.email=a@example.com commit -qm 1; echo 2 > a'
run() {{ ada {barry} exec --bound safe-git "$@" -- {python} hardened.py 2>&1; }}
try() {{ echo $(run "$@" | sed 's/(shell.*//; 2d') $(cat a); }}
report confined try --sandbox require
report unconfined try --sandbox off
"""


@pytest.mark.needs_mounts
def test_it_holds_for_an_ordinary_user_whose_program_hides_its_memory():
    seen = with_an_ordinary_user(ORDINARY_USER)
    assert seen["unconfined"] == "Denied by bound `safe-git` -9 1 2"
    assert seen["confined"].startswith("Denied by bound `safe-git`")
    assert seen["confined"].endswith("Operation canceled: 'git' 2")
