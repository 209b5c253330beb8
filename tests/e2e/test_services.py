"""`service`, logs, and starting at login."""

import plistlib
import socket
import subprocess

import pytest

from barry.actors.daemon.logs import FILE_BYTES, FILES_KEPT
from barry.home import Home
from barry.lifecycle import autostart
from tests.support.mcp_session import mcp_session
from tests.support.world import eventually, program, write


@pytest.mark.thorough
def test_stop_lasts_until_up_and_disable_until_enable(world):
    url = world.json("up")["http"]
    assert url == f"http://127.0.0.1:{world.service('http.api')['port']}"
    world.run("service", "stop", "http.api")
    assert world.json("status")["http"] is None
    assert "barry service start http.api" in world.run("doctor", status=1).stdout
    assert world.json("up")["http"] == url

    world.run("service", "disable", "sessions.api")
    world.run("down")
    world.run("up")
    assert world.service("sessions.api").items() >= {"state": "stopped", "enabled": False}.items()
    assert "is disabled" in world.error("service", "start", "sessions.api")
    world.run("service", "enable", "sessions.api")
    world.run("mcp")
    assert [it["name"] for it in world.json("service")] == [it["name"] for it in world.json("service", "list")]
    assert "Did you mean `mcp.server`?" in world.error("service", "stop", "mcp.sever")
    assert "barry down" in world.error("service", "stop", "bus")


async def test_a_session_carries_on_across_a_restart_of_each_service(world, either_layout):
    async with mcp_session(world, mode="legacy") as tools:
        for service in world.json("service", "list")[1:-1]:
            world.run("service", "restart", service["name"])
            assert (await tools.call("bash", command="echo fine")).text == "fine\n"
    assert "starting policy.gate" in world.run("service", "logs", "policy.gate").stdout


def test_the_port_can_be_set_and_a_taken_one_is_explained(world):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        write(world.home.settings, f"http: {{port: {port}}}")
        assert f"port {port} is taken" in world.error("up")
    assert world.json("up")["http"].endswith(f":{port}")


async def test_logs_are_rotated(world):
    code = """
        from barry import tool

        @tool
        def chatter() -> None:
            "Print 12 MB."
            print(("x" * 9_999 + "\\n") * 1200, "the end", flush=True)
    """
    world.bag("noisy", tools=code)
    world.identity("bags: [noisy]\ntraits: [noisy]")
    async with mcp_session(world) as tools:
        await tools.call("chatter")
    eventually(lambda: "the end" in world.run("service", "logs", "mcp.server", "-n", "1").stdout)
    sizes = [path.stat().st_size for path in world.home.logs.glob("mcp.server.log*")]
    assert len(sizes) == FILES_KEPT + 1
    assert max(sizes) <= FILE_BYTES


def test_up_install_writes_a_unit_that_systemd_accepts(world):
    analyze = program("systemd-analyze", "apt install systemd")
    env = {"PATH": '/usr/bin:/bin:/opt/100% "odd" $tools', "XDG_RUNTIME_DIR": str(world.root / "tmp")}
    assert "starts it directly" in world.run("up", "--install", env=env).stderr
    unit = world.user_home / ".config/systemd/user/barry.service"
    checked = subprocess.run([analyze, "--user", "verify", unit], env=world.environment | env, capture_output=True)
    assert (checked.returncode, checked.stderr) == (0, b"")
    assert 'Environment="PATH=/usr/bin:/bin:/opt/100%% \\"odd\\" $tools"' in unit.read_text()
    assert "starts at login" in world.run("doctor").stdout
    world.run("down", "--uninstall", env=env)
    assert not list(world.user_home.rglob("barry.service"))


@pytest.mark.parametrize("folder", ["Zoë à 100% & $co", "O'Neil's $tools"])
def test_a_unit_names_an_installation_and_a_home_with_any_path(tmp_path, monkeypatch, folder):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    (python := write(tmp_path / folder / "python", "#!/bin/sh")).chmod(0o755)
    job = autostart.daemon_unit(Home(tmp_path / folder))._replace(command=[str(python), "-m", "barry.actors"])
    (unit := write(autostart.file_of(job), "")).write_bytes(autostart.systemd_unit(job))
    analyze = [program("systemd-analyze", "apt install systemd"), "--user", "verify", unit]
    checked = subprocess.run(analyze, capture_output=True)
    assert (checked.returncode, checked.stderr) == (0, b"")
    assert autostart.runs_the_same_program(job)
    assert not autostart.runs_the_same_program(job._replace(command=[f"{python}3"]))


def test_the_job_that_a_service_manager_runs_is_a_daemon_that_down_ends_cleanly(world):
    job = plistlib.loads(autostart.launchd_plist(autostart.daemon_unit(world.home)))
    assert (job["RunAtLoad"], job["KeepAlive"]) == (True, {"SuccessfulExit": False})
    with subprocess.Popen(job["ProgramArguments"], env=job["EnvironmentVariables"], stdout=subprocess.PIPE) as daemon:
        assert daemon.stdout.read() == b"up\n"
        assert world.json("status")["pid"] == daemon.pid
        world.run("down")
    assert daemon.returncode == 0


def test_a_shared_folder_is_not_taken_for_a_home(world):
    shared = world.root / "tmp"
    shared.chmod(0o1777)
    assert "is a shared folder" in world.error("db", "list", env={"BARRY_HOME": str(shared)})
    assert (shared.stat().st_mode & 0o7777, list(shared.iterdir())) == (0o1777, [])
