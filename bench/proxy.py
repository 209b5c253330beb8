"""The egress proxy beside tinyproxy: one tunnel's throughput, and the memory that 1,000 open tunnels take.

Barry's side is the real thing: this module runs itself as the client, under `barry exec` and an allow-list.
"""

import json
import os
import resource
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

MEGABYTES, ROUNDS, TUNNELS = 500, 5, 1000
BLOCK = bytes(1_000_000)


def serve_downloads(listener: socket.socket) -> None:
    while True:
        with listener.accept()[0] as client, suppress(OSError):
            client.recv(1)
            for _ in range(MEGABYTES):
                client.sendall(BLOCK)


def open_tunnel(port: str) -> socket.socket:
    proxy = socket.create_connection(("127.0.0.1", int(os.environ["https_proxy"].rpartition(":")[2])))
    proxy.sendall(f"CONNECT 127.0.0.1:{port} HTTP/1.0\r\n\r\n".encode())
    head = b""
    while not head.endswith(b"\r\n\r\n") and (more := proxy.recv(4096)):
        head += more
    if b" 200 " not in head:
        raise SystemExit(f"the proxy answered {head!r}")
    return proxy


def download(port: str) -> None:
    buffer, total = bytearray(len(BLOCK)), 0
    with open_tunnel(port) as tunnel:
        start = time.perf_counter()
        tunnel.sendall(b"!")
        while size := tunnel.recv_into(buffer):
            total += size
    if total != MEGABYTES * len(BLOCK):
        raise SystemExit(f"only {total} bytes arrived")
    print(MEGABYTES / (time.perf_counter() - start))


def hold(port: str) -> None:
    with ExitStack() as tunnels:
        for _ in range(TUNNELS):
            tunnels.enter_context(open_tunnel(port))
        print("open", flush=True)
        sys.stdin.read()


def main() -> None:
    if not (tinyproxy := shutil.which("tinyproxy")):
        print("\nThe proxy's benchmark needs tinyproxy: apt install tinyproxy-bin")
        return
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        origin, idle = (socket.create_server(("127.0.0.1", 0), backlog=2 * TUNNELS) for _ in range(2))
        threading.Thread(target=serve_downloads, args=(origin,), daemon=True).start()
        with socket.create_server(("127.0.0.1", 0)) as trial:
            its_port = trial.getsockname()[1]
        (root / "conf").write_text(f"Port {its_port}\nListen 127.0.0.1\nLogLevel Critical\nTimeout 600\n")
        peer = stack.enter_context(subprocess.Popen([tinyproxy, "-d", "-c", root / "conf"]))
        stack.callback(peer.terminate)
        (identity := root / ".barry/identities/bench").mkdir(parents=True)
        rules = "inherits: base\nbounds: [fenced: {description: Fenced, network: {allow: [localhost]}}]\n"
        (identity / "identity.yaml").write_text(rules)
        environment = {"HOME": str(root), "PATH": os.environ["PATH"]}

        def output(*command: str, **more: str) -> str:
            return subprocess.check_output(command, env=environment | more, cwd=root, text=True)

        barry = str(Path(sys.executable).with_name("barry"))
        stack.callback(output, barry, "down")
        client = (sys.executable, "-P", os.path.abspath(__file__))
        confined = (barry, "exec", "--name", "bench", "--sandbox", "require", "--", *client)
        job, ours, theirs = ("download", str(origin.getsockname()[1])), [], []
        for _ in range(ROUNDS):
            ours.append(float(output(*confined, *job)))
            theirs.append(float(output(*client, *job, https_proxy=f"http://127.0.0.1:{its_port}")))
        speed, beside = statistics.median(ours), statistics.median(theirs)
        print(f"\nOne tunnel: {speed:,.0f} MB/s, beside tinyproxy's {beside:,.0f} MB/s ({speed / beside:.1f} times)")

        services = json.loads(output(barry, "status", "--json"))["services"]
        proxy = psutil.Process(next(it["pid"] for it in services if it["name"] == "egress.proxy"))
        holding, pipe = [*confined, "hold", str(idle.getsockname()[1])], subprocess.PIPE
        with subprocess.Popen(holding, env=environment, cwd=root, stdin=pipe, stdout=pipe) as holder:
            if not (holder.stdout and holder.stdout.readline()) or proxy.num_fds() < 2 * TUNNELS:
                raise SystemExit("the tunnels are not all open")
            print(f"{TUNNELS:,} open tunnels: {proxy.memory_info().rss / 2**20:.0f} MiB in the proxy's process")


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    if sys.argv[1:]:
        {"download": download, "hold": hold}[sys.argv[1]](sys.argv[2])
    else:
        main()
