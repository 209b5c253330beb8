"""The daemon's life: starting, stopping, crashing, and what it does with bad clients."""

import json
import os
import signal
import socket
import stat

import psutil
import pytest

from barry.home import socket_address
from tests.support.world import eventually

SERVICES = ["audit.log", "identities.identities", "policy.resolver", "sessions.api", "mcp.server", "policy.gate"]
SERVICES += ["secrets.broker", "http.api", "vault"]


def test_status_and_down_never_start_it(world):
    assert world.json("status", status=1)["services"] == []
    assert "not running" in world.run("down").stderr
    assert not world.home.root.exists()


@pytest.mark.new_interpreters
def test_up_status_down(world):
    world.run("up")
    status = world.json("status")
    assert {service["name"] for service in status["services"]} >= {"bus", *SERVICES}
    assert {(it["state"], it["health"], it["restarts"]) for it in status["services"]} == {("running", "ok", 0)}
    assert [it["name"] for it in status["services"] if it["pid"] != status["pid"]] == ["vault", "egress.proxy"]
    assert stat.S_IMODE(world.home.root.stat().st_mode) == 0o700
    assert stat.S_IMODE(world.home.secret_file.stat().st_mode) == 0o600
    world.run("down")
    assert "barry up" in world.error("status")


@pytest.mark.new_interpreters
def test_isolate_gives_each_service_a_process_and_none_outlives_the_daemon(world):
    world.run("up")
    world.run("up", "--isolate")
    pids = {it["pid"] for it in world.json("status")["services"] if it["name"] in SERVICES}
    processes = [psutil.Process(pid) for pid in pids]
    assert len(processes) == len(SERVICES)
    world.kill_daemon()
    eventually(lambda: not any(map(is_alive, processes)))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.new_interpreters
def test_a_killed_service_is_restarted_alone(world):
    world.run("up", "--isolate")
    before = world.service("policy.resolver")
    os.kill(before["pid"], signal.SIGKILL)
    eventually(lambda: world.service("policy.resolver")["pid"] not in (None, before["pid"]))
    assert world.verdict("--bound", "safe-git", "--shell", "git push -f") == "deny"
    restarts = {it["name"]: it["restarts"] for it in world.json("status")["services"] if it["restarts"]}
    assert restarts == {"policy.resolver": 1}


@pytest.mark.new_interpreters
def test_racing_commands_start_one_daemon(world):
    racers = [world.start("up", "--json") for _ in range(6)]
    assert len({json.loads(racer.communicate(timeout=90)[0])["pid"] for racer in racers}) == 1
    assert world.home.daemon_log.read_text().count("daemon: up") == 1


def test_a_command_starts_it_again_after_a_crash(world):
    world.run("identity", "create", "kept")
    world.kill_daemon()
    assert "kept" in [identity["name"] for identity in world.json("identity", "list")]


def test_a_home_too_deep_for_a_socket_path_runs_beside_another(world):
    deep = {"BARRY_HOME": str(world.root / ("très profond " * 12) / "home")}
    try:
        world.run("identity", "create", "deep", env=deep)
        assert [identity["name"] for identity in world.json("identity", "list")] == ["base"]
        assert world.json("status", env=deep)["pid"] != world.json("status")["pid"]
    finally:
        world.run("down", env=deep)


@pytest.mark.new_interpreters
def test_the_daemon_keeps_none_of_the_users_variables(world):
    world.run("up", env={"AWS_SECRET_ACCESS_KEY": "x"})
    assert "AWS_SECRET_ACCESS_KEY" not in psutil.Process(world.json("status")["pid"]).environ()


def test_a_wrong_secret_is_refused(world):
    world.run("up")
    assert "credential is not valid" in world.error("identity", "list", env={"BARRY_SECRET": "guess"})


def test_a_bad_frame_closes_only_its_connection(world):
    world.run("up")
    for frame in (b"GET / HTTP/1.1\r\n\r\n", b"\xff\xff\xff\xff", b"\0\0\0\3abc"):
        with socket.socket(socket.AF_UNIX) as client, socket_address(world.home.bus) as address:
            client.settimeout(20)
            client.connect(address)
            client.sendall(frame)
            while client.recv(4096):
                pass
    assert {service["restarts"] for service in world.json("status")["services"]} == {0}


def test_an_unusable_home_is_explained(world):
    (world.root / "file").touch()
    assert str(world.root / "file") in world.error("up", env={"BARRY_HOME": str(world.root / "file/home")})


def test_the_demo_checks_its_three_claims_and_leaves_nothing(world):
    shown = world.run("demo").stdout
    assert shown.count("Checked: ") == 3, shown
    for line in ("PORT=3000", "Your balance is 42.", "Denied by bound `safe-git`"):
        assert line in shown
    scratch = str(world.root / "tmp")
    assert not [
        it for it in psutil.process_iter(["environ"]) if (it.info["environ"] or {}).get("HOME", "").startswith(scratch)
    ]
    assert not world.home.root.exists()
    assert list((world.root / "tmp").iterdir()) == []
