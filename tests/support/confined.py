"""Runs shell commands in a sandboxed session, by any of the three ways in."""

import json
import re
import subprocess
import sys

from tests.support.model import use
from tests.support.world import write

LOGIN = "sk-ant-oat01-dummy-stored-login"
GIT_SETTINGS = "[user]\nname = A\nemail = a@example.com\n[init]\ndefaultBranch = main\n"

# Tries each thing that it is asked to, where no guard can see, and says which worked.
_ATTEMPTS = """
import json, os, socket, sys, tempfile, urllib.request

def read(path): open(path, "rb").read()
def write(path): open(path, "a").write("changed")
def rename(path): os.rename(path, path + "-moved"); os.rename(path + "-moved", path)
def make_temporary(_): tempfile.TemporaryFile(dir=os.environ["TMPDIR"]).close()
def dial(path): socket.socket(socket.AF_UNIX).connect(path)
def fetch(url): urllib.request.urlopen(url, timeout=20).read()
def direct(url): urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=20).read()

worked = []
for attempt in ATTEMPTS:
    verb, target = attempt.split(" ", 1)
    try:
        globals()[verb.replace("-", "_")](target)
        worked.append(attempt)
    except OSError:
        pass
print("WORKED", json.dumps(worked))
"""


def attempts_script(path, attempts):
    write(path, f"#!{sys.executable}\nATTEMPTS = {list(attempts)!r}\n{_ATTEMPTS}").chmod(0o755)


def worked(output):
    assert "WORKED" in output, output
    return json.loads(output.partition("WORKED")[2].splitlines()[0])


def by_exec(world, *options, commands):
    done = [world.run("exec", *options, "--", "bash", "-c", command, status=None) for command in commands]
    return [it.stdout + without_closing_line(it.stderr) for it in done]


def without_closing_line(text):
    """A session that has changed something ends with a line that says how to undo that."""
    text = re.sub(r".*there is no sandbox.*what Landlock holds.*\n", "", text)  # for `make test-landlock`
    return re.sub(r"(?:\d+|No) files? changed.* `barry undo \w+` takes .*\n?", "", text)


def shell(world, script, cwd=None):
    """Runs it without Barry."""
    options = {"env": world.environment, "cwd": cwd or world.workspace, "capture_output": True, "text": True}
    done = subprocess.run(["sh", "-ec", script], **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def by_claude(world, model, *options, commands):
    """With a stored login, and no API key."""
    stored = {"accessToken": LOGIN, "refreshToken": "dummy", "expiresAt": 2**42, "scopes": ["user:inference"]}
    write(world.user_home / ".claude/.credentials.json", json.dumps({"claudeAiOauth": stored}))
    model.script = [use("Bash", command=command) for command in commands]
    world.run("session", "start", *options, "--endpoint", model.url, "--prompt", "Go.", "--no-ui")
    return [result.text for result in model.results]
