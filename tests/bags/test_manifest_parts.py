"""Instructions, and the servers, hooks and services of a bag.yaml."""

from pathlib import Path

import pytest

from barry.manifests.bag import BagFile
from barry.manifests.convert import convert
from barry.manifests.instruction import read_instruction
from barry.manifests.reader import ManifestError, parse

INSTRUCTION = "---\ndescription: Café\nmode: always\n---\n\nOne\n---\nTwo\n"


@pytest.mark.parametrize("start", ["", "\ufeff", "\n"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_an_instruction_reads_the_same_however_it_is_saved(start, ending):
    found = read_instruction((start + INSTRUCTION).replace("\n", ending).encode(), Path("house-style.md"), None)
    assert (found.name, found.description, found.body) == ("house-style", "Café", "One\n---\nTwo")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"Only a body", ":1: give it a `description`"),
        (b"---\nmode: always\n", ":1: the front matter never ends"),
        (b"---\nmode: allways\n---\n", ":2: .*always"),
        (b"---\ndescription: d\nname: Two Words\n---\n", ":3: .*lower-case words"),
        (b"caf\xe9", "not UTF-8"),
    ],
)
def test_a_bad_instruction_is_refused(data, cause):
    with pytest.raises(ManifestError, match=cause):
        read_instruction(data, Path("a.md"), None)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("mcp: {s: {}}", "either `command` or `url`"),
        ("mcp: {s: {command: x, oauth: true}}", "not `headers` or `oauth`"),
        ("mcp: {s: {url: 'https://a.test', args: [x]}}", "not `args` or `env`"),
        ("mcp: {s: {url: a.test}}", "must start with http"),
        ("mcp: {s: {command: x, args: ['${secret:A}']}}", "pass the secret in `env`"),
        ("mcp: {s: {command: x, args: ['${HOME}/notes']}}", "stands for nothing"),
        ("mcp: {s: {command: x, env: {A: '${A}'}}}", "stands for nothing"),
        ("mcp: {s: {command: x, env: {A: '${secret:A}'}}}", "list `A` under the bag's `secrets`"),
        ("hooks: [{event: session-end, run: x, tools: [Bash]}]", "takes no `tools`"),
        ("hooks: [{event: before-tool, run: ' '}]", "`run` is empty"),
        ('services: {s: {run: "echo \'"}}', "can't be read as a command"),
    ],
)
def test_a_bad_program_is_refused_at_its_line(line, cause):
    with pytest.raises(ManifestError, match=f"bag.yaml:2: .*{cause}"):
        convert(parse(f"name: a\n{line}".encode(), "bag.yaml"), BagFile)
