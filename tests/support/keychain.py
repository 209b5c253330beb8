"""A real Secret Service, gnome-keyring, on a D-Bus of its own."""

import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from tests.support.world import eventually, program, write

# With no service folders, so that the bus starts nothing by itself.
BUS = """<busconfig><type>session</type><listen>unix:dir={}</listen>
<policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy>
</busconfig>"""


class Keychain(NamedTuple):
    process: subprocess.Popen
    environment: dict

    def python(self, code):
        return subprocess.check_output(
            [sys.executable, "-c", f"import keyring; {code}"], env=self.environment, text=True
        )

    def store(self, service, account, value):
        self.python(f"keyring.set_password({service!r}, {account!r}, {value!r})")


@contextmanager
def open_keychain(world):
    dbus = program("dbus-daemon", "apt install dbus")
    gnome = program("gnome-keyring-daemon", "apt install gnome-keyring")
    with ExitStack() as stack:

        def start(*command, **streams):
            # Apart, since the kernel hangs up on a stopped process if its group loses its parent.
            options = {"env": world.environment, "stderr": subprocess.DEVNULL, "text": True, "start_new_session": True}
            process = subprocess.Popen(command, **options, **streams)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        runtime = world.environment["XDG_RUNTIME_DIR"] = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
        config = write(world.root / "bus.conf", BUS.format(runtime))
        bus = start(dbus, f"--config-file={config}", "--print-address", stdout=subprocess.PIPE)
        world.environment["DBUS_SESSION_BUS_ADDRESS"] = bus.stdout.readline().strip()
        flags = ("--foreground", "--unlock", "--components=secrets")
        service = start(gnome, *flags, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        with service.stdin:
            service.stdin.write("a password for tests")
        ask = ["dbus-send", "--print-reply", "--dest=org.freedesktop.DBus", "/", "org.freedesktop.DBus.ListNames"]
        eventually(lambda: b"org.freedesktop.secrets" in subprocess.check_output(ask, env=world.environment))
        yield Keychain(service, world.environment)
