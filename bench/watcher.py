"""What the program watcher adds to each program that starts, and to a build, in a sandbox with and without it."""

import json
import subprocess
from collections.abc import Iterator

from bench.measure import Contender, Row, Target, added, race, timed
from bench.rig import BARRY, Rig

_PROGRAMS, _SOURCE_FILES = 300, 40
_FUNCTIONS_IN_A_FILE = 20
_FUNCTION = """
int function_{name}(const char *text, int count) {{
    int sum = {number};
    for (int index = 0; index < count; index++)
        sum += strlen(text + index) % ({number} + 3) ? text[index] : printf("%d", sum);
    return sum;
}}
"""
_MAKEFILE = """\
version := $(shell git rev-parse --is-inside-work-tree)
out/app: $(patsubst %.c,out/%.o,$(wildcard *.c))
\t@cc -o $@ $^
out/%.o: %.c
\t@mkdir -p out && rm -f $@ && cc $(FLAGS) -DVERSION=$(version) -c -o $@ $<
"""


def _source_file(file: int) -> str:
    functions = (_FUNCTION.format(name=f"{file}_{number}", number=number) for number in range(_FUNCTIONS_IN_A_FILE))
    return f"#include <stdio.h>\n#include <string.h>\n#ifndef EMPTY\n{''.join(functions)}#endif\n"


def rows(rig: Rig) -> Iterator[Row]:
    rig.write(
        rig.home.identities / "unwatched/identity.yaml", json.dumps({"inherits": "bench", "program_watcher": False})
    )
    rig.write(rig.workspace / "Makefile", _MAKEFILE)
    rig.write(rig.workspace / ".gitignore", "out/\n")
    rig.write(rig.workspace / "main.c", "int main(void) { return 0; }\n")
    for number in range(_SOURCE_FILES):
        rig.write(rig.workspace / f"part{number}.c", _source_file(number))
    # With a masked file, the git watcher would hold each program in both sessions.
    (rig.workspace / ".env").unlink()
    shells = {
        identity: rig.start(BARRY, "exec", "--name", identity, "--bound", "ask-irreversible", "--", "sh", "-s")
        for identity in ("bench", "unwatched")
    }

    def both(name: str, script: str, per: int = 1) -> list[Contender]:
        def contender(label: str, shell: subprocess.Popen[bytes]) -> Contender:
            whole = timed(label, lambda line: rig.reply_of(shell, line), [(f"{script}; echo $?".encode(), b"0\n")])
            return Contender(label, lambda: [seconds / per for seconds in whole.turn()])

        return [contender(name, shells["bench"]), contender("without the watcher", shells["unwatched"])]

    for name, program, target in (
        ("What the watcher adds to a program", "/bin/true", Target("p50", 250)),
        ("The same, if a rule names the program", "git --version", None),
    ):
        loop = f"for _ in $(seq {_PROGRAMS}); do {program}; done >/dev/null"
        yield Row(added(name, *race(*both(name, loop, _PROGRAMS), rounds=15)), None, target)
    for name, flags, target in (
        (f"`make -j2` of {_SOURCE_FILES} C files", "-O2", Target("times as much", 1.1)),
        ("The same with empty files", "-DEMPTY", None),
    ):
        watched, unwatched = race(
            *both(name, f"rm -rf out && make -s -j2 FLAGS={flags} && out/app"), rounds=11, unit="ms"
        )
        yield Row(watched, unwatched, target)
