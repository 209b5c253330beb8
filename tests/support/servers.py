"""Servers on loopback, for a sandboxed program to reach or be kept from."""

import getpass
import os
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import trio
from anyio.from_thread import start_blocking_portal

from barry.workers.route import splice
from tests.support.world import eventually, program, write


class Site(ThreadingHTTPServer):
    """Serves `pages`, and `hello` anywhere else. As a company's proxy, it answers for whatever it is asked for."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port = self.server_port
        self.url = f"http://127.0.0.1:{self.port}"
        self.pages = {}
        self.requests = []
        self.headers = []
        self.bodies = []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(f"{self.command} {self.path}")
        self.server.headers.append(self.headers)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.bodies.append(sent)
        body = self.server.pages.get(self.path.partition("?")[0], sent or b"hello")
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET  # noqa: N815

    def do_HEAD(self):
        self.send_response(200)
        self.end_headers()

    def do_CONNECT(self):
        self.server.requests.append(f"CONNECT {self.path}")
        self.server.headers.append(self.headers)
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\nthe server speaks first")

    def log_message(self, *_):
        pass


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as trial:
        return trial.getsockname()[1]


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


@contextmanager
def ssh_service(world):
    """An sshd, and an agent that holds the scratch user's key. Yields the server's port."""
    if not os.path.exists("/usr/sbin/sshd"):
        pytest.skip("needs sshd: apt install openssh-server")
    folder, key, port = world.root / "sshd", world.user_home / ".ssh/id_ed25519", free_port()
    for private in (folder / "host", key):
        private.parent.mkdir(mode=0o700)
        keygen = program("ssh-keygen", "apt install openssh-client")
        subprocess.run([keygen, "-q", "-t", "ed25519", "-N", "", "-f", private], check=True)
    write(folder / "known_hosts", f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    # ssh finds its folder by the password file, which would be the real user's.
    options = f"-F /dev/null -o BatchMode=yes -o IdentityFile={key} -o UserKnownHostsFile={folder}/known_hosts"
    world.environment |= {"SSH_AUTH_SOCK": str(world.root / "tmp/agent"), "GIT_SSH_COMMAND": f"ssh {options}"}
    settings = (f"AuthorizedKeysFile={key}.pub", "StrictModes=no", "PidFile=none", f"SetEnv=HOME={folder}")
    server = ["/usr/sbin/sshd", "-D", "-f", "/dev/null", "-h", folder / "host", f"-oListenAddress=127.0.0.1:{port}"]
    server += [f"-oAllowUsers={getpass.getuser()}", "-oPermitUserRC=no", *(f"-o{it}" for it in settings)]
    if os.geteuid() == 0:  # then it wants a folder in /run, which it gets in a mount namespace of its own
        prepare = 'mount -t tmpfs none /run && mkdir /run/sshd && exec "$@"'
        server = ["unshare", "--mount", "sh", "-c", prepare, "sh", *server]
    agent = ["ssh-agent", "-D", "-a", world.environment["SSH_AUTH_SOCK"]]
    quietly = {"env": world.environment, "stdout": subprocess.DEVNULL}
    with subprocess.Popen(server, **quietly) as sshd, subprocess.Popen(agent, **quietly) as keys:
        try:
            eventually(lambda: is_listening(port) and os.path.exists(world.environment["SSH_AUTH_SOCK"]))
            subprocess.run(["ssh-add", "-q", key], check=True, **quietly)
            yield port
        finally:
            sshd.terminate()
            keys.terminate()


@contextmanager
def tls_front(folder, port):
    """Takes TLS for `localhost`, as a hosted gRPC service does, and passes it on in the clear to `port`."""
    key, certificate = folder / "front.key", folder / "front.crt"
    subject = [
        "-subj",
        "/CN=localhost",
        "-addext",
        "subjectAltName=DNS:localhost",
        "-addext",
        "basicConstraints=CA:FALSE",
    ]
    make = [program("openssl", "install OpenSSL"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject]
    subprocess.run([*make, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    context.set_alpn_protocols(["h2"])

    async def carry(plain):
        with suppress(OSError):
            async with await trio.open_tcp_stream("127.0.0.1", port) as behind:
                await splice(trio.SSLStream(plain, context, server_side=True), behind)

    async def serve(*, task_status):
        [listener] = await trio.open_tcp_listeners(0, host="127.0.0.1")
        task_status.started(listener.socket.getsockname()[1])
        await trio.serve_listeners(carry, [listener])

    with start_blocking_portal("trio") as portal:
        serving, front = portal.start_task(serve)
        try:
            yield SimpleNamespace(port=front, certificate=certificate)
        finally:
            serving.cancel()
