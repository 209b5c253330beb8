"""The gate's JavaScript client, against sockets that stand in for the gate."""

import json
import subprocess
from pathlib import Path

import pytest

from barry.harnesses import hooks
from tests.support.world import new_node

ALLOW = 'answer {"verdict": "allow"}\n'
# What each gate does once it has greeted the client and received the call: it sends text, pauses, or (None) hangs up.
GATES = {
    "allows": [ALLOW],
    "long" * 40: [ALLOW],
    "dribbles": ['answer {"verdict": "ask", ', 1, '"reason": "a\u2028é"}\n'],
    "asks a person": ["wait\n", 60, ALLOW],
    "is late": [60, ALLOW],
    "waits for ever": ["wait\n"],
    "never greets": [],
    "hangs up": [None],
    "hangs up in mid-line": [ALLOW.strip(), None],
    "babbles": ["hello\n", ALLOW],
    "sends no JSON": ["answer yes\n"],
    "sends null": ["answer null\n"],
    "sends no verdict": ['answer {"verdict": "fine"}\n'],
}
DRIVER = """
import { mkdirSync } from "node:fs";
import { createServer } from "node:net";

const slowly = setTimeout;
globalThis.setTimeout = (then, delay) => slowly(then, delay / 100);
const top = process.cwd(), received = {}, decisions = {};
for (const [name, steps] of Object.entries(GATES)) {
  mkdirSync(`${top}/${name}`);
  process.chdir(`${top}/${name}`);
  createServer((socket) => {
    socket.on("error", () => {});
    if (steps.length) socket.write("ready\\n");
    socket.once("data", async (request) => {
      received[name] = `${request}`;
      for (const step of steps) {
        if (step === null) socket.end();
        else if (typeof step === "string") socket.write(step);
        else await new Promise((then) => setTimeout(then, step * 1000));
      }
    });
  }).listen("gate.sock");
}
const ask = async (name) => (decisions[name] = await gateAt(`${top}/${name}/gate.sock`)({ tool: "a\\nb" }));
await Promise.all([...Object.keys(GATES), ".", "missing"].map(ask));
console.log(JSON.stringify({ received, decisions }));
process.exit();
"""


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    client = Path(hooks.__file__).with_name("gate_client.js").read_text()
    # The clock runs a hundred times as fast, which would leave a busy machine too little time for the greeting.
    client = client.replace("GREETING_SECONDS = 5;", "GREETING_SECONDS = 100;")
    printed = subprocess.check_output(
        [new_node(), "--input-type=module"],
        input=f"{client}\nconst GATES = {json.dumps(GATES)};\n{DRIVER}".encode(),
        cwd=tmp_path_factory.mktemp("gates"),
        env={"BARRY_SESSION_TOKEN": "token"},
    )
    return json.loads(printed)


def test_it_sends_the_token_and_one_line_and_only_once_greeted(outcome):
    assert outcome["received"]["allows"] == 'token\n{"tool":"a\\nb"}\n'
    assert "never greets" not in outcome["received"]


def test_an_answer_arrives_by_a_long_path_in_pieces_or_after_a_wait(outcome):
    decisions = outcome["decisions"]
    assert decisions["allows"] == decisions["long" * 40] == decisions["asks a person"] == {"verdict": "allow"}
    assert decisions["dribbles"] == {"verdict": "ask", "reason": "a\u2028é"}


@pytest.mark.parametrize(
    ("gates", "cause"),
    [
        (["is late", "waits for ever", "never greets"], "too long"),
        (["hangs up", "hangs up in mid-line"], "hung up"),
        (["babbles", "sends null", "sends no verdict"], "no sense"),
        (["sends no JSON"], "JSON"),
        ([".", "missing"], "ENOENT"),
    ],
)
def test_anything_else_is_a_denial(outcome, gates, cause):
    for ruling in map(outcome["decisions"].get, gates):
        assert ruling["verdict"] == "deny"
        assert cause in ruling["reason"]
        assert "barry up" in ruling["reason"]
