"""Programs that start others in a way of their own."""

import shlex
from collections.abc import Sequence

from msgspec.structs import replace

from barry.policy.shell.expansion import PROCESS_PIPE
from barry.policy.shell.invocation import Input, Invocation
from barry.policy.shell.roles import mention, with_assignments
from barry.policy.shell.unknown import UNKNOWN, is_opaque

_STANDARD_INPUT = ("-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0")
_PYTHON_TOOLS = ("pip", "json.tool")
_PARALLEL_PLACEHOLDERS = ("{}", "{.}", "{/}", "{//}", "{/.}", "{#}", "{%}", "{1}", "{2}", "{3}")


def _take_rest(call: Invocation) -> Sequence[str]:
    call.marks.add("rest-handled")
    return call.reading.rest


def shell(call: Invocation) -> None:
    words = _take_rest(call)
    scope = call.scope.child()
    scope = replace(scope, options=frozenset(call.options.get("-O", ())))
    if words and call.reading.argv[1:] == ["-n", *words]:
        call.marks.add("read-only")
        call.touch(words[0], "read")
    elif "-c" in call.options:
        words = words[1:] if words and words[0] == "-" else words
        call.marks.add("runs-code")
        call.unknowable |= not words
        named = scope.set("0", tuple(words[1:2]) or None).set("@", tuple(words[2:]))
        call.launch(words[0] if words else "", named)
    elif not words or "-s" in call.options or words[0] in _STANDARD_INPUT:
        call.run_input(scope)
    else:
        call.unknowable |= words[0] == PROCESS_PIPE or (is_opaque(words[0]) and not call.setting.templated)
        call.touch(words[0], "read")
        call.marks.add("changes")
        if not is_opaque(words[0]):
            call.launch([call.path(words[0]), *words[1:]], part_of_wrapper=True)


def source(call: Invocation) -> None:
    for script in call.reading.operands[:1]:
        if script in _STANDARD_INPUT:
            call.run_input(call.scope)
        call.unknowable |= script == PROCESS_PIPE


def python(call: Invocation) -> None:
    if "-m" in call.options:
        words = _take_rest(call)
        call.launch(words, part_of_wrapper=True)
        # Any other module is the project's own, whichever program shares its name.
        if words and words[0] in _PYTHON_TOOLS:
            call.marks.add("read-only")
    elif "-c" in call.options:
        for word in _take_rest(call)[1:]:
            mention(call, word)


def env(call: Invocation) -> None:
    words = _take_rest(call)
    if "-S" in call.options and words:
        call.launch(["env", *call.words_in(words[0].replace("${", UNKNOWN).replace("\\_", " ")), *words[1:]])
        return
    clears = "-i" in call.options or (bool(words) and words[0] == "-")
    removed = call.scope.exported if clears else call.options.get("-u", ())
    call.scope = replace(call.scope, exported=call.scope.exported.difference(removed))
    scope, command = with_assignments(call, words[1:] if words and words[0] == "-" else words)
    call.launch(command, scope)


def xargs(call: Invocation) -> None:
    words = _take_rest(call) or ["echo"]
    given = [value for name in ("-I", "-i", "-J") for value in call.options.get(name, ())]
    placeholder = given[-1] if given else "{}" if "-i" in call.options else None
    command = [word.replace(placeholder, UNKNOWN) for word in words] if placeholder else [*words, UNKNOWN]
    if placeholder and placeholder.isalnum():
        command[0] = words[0]  # as in `xargs -I f find f`
    templated = bool(placeholder) and not any(UNKNOWN in word for word in words)
    call.launch(command, stdin=Input("file"), found=None, templated=templated)


def parallel(call: Invocation) -> None:
    """Its command is shell code. With none, each argument or line of input is a command."""
    words = _take_rest(call)
    end = next((index for index, word in enumerate(words) if word.startswith(":::")), len(words))
    code = template = shlex.join(words[:end]) if "-q" in call.options else " ".join(words[:end])
    arguments = [word for word in words[end:] if not word.startswith(":::")]
    if not code:
        call.unknowable |= not arguments or "::::" in words
        for argument in arguments:
            call.launch(argument)
        return
    for placeholder in (*call.options.get("-I", ()), *_PARALLEL_PLACEHOLDERS):
        code = code.replace(placeholder or "{}", UNKNOWN)
    code = code if code != template else f"{code} {UNKNOWN}"
    for value in [*map(shlex.quote, arguments)] if arguments and UNKNOWN not in template else [UNKNOWN]:
        filled = code.replace(UNKNOWN, value)
        call.findings.disk.spend(len(filled) // 50)
        call.launch(filled, stdin=Input("file"), found=None, templated=UNKNOWN not in template)


def after_dashes(call: Invocation) -> None:
    argv = call.reading.argv
    if "--" in argv:
        call.launch(argv[argv.index("--") + 1 :])


def dashed(call: Invocation) -> None:
    """`docker-compose` is `docker compose`."""
    call.launch([*call.reading.program.split("-", 1), *call.reading.argv[1:]], part_of_wrapper=True)


def node_packages(call: Invocation) -> None:
    """`yarn` alone is `yarn install`."""
    reading = call.reading
    if reading.program == "yarn" and not reading.words and "read-only" not in call.marks:
        call.launch([*reading.argv, "install"], part_of_wrapper=True)
