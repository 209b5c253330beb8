"""Programs that start others in a way of their own."""

import shlex
from collections.abc import Sequence

from msgspec.structs import replace

from barry.policy.shell.expansion import PROCESS_PIPE
from barry.policy.shell.invocation import Invocation, Stdin
from barry.policy.shell.roles import mention, with_assignments
from barry.policy.shell.unknown import UNKNOWN, is_opaque

_STANDARD_INPUT = ("-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0")
_PYTHON_TOOLS = ("pip", "json.tool")
_PARALLEL_PLACEHOLDERS = ("{}", "{.}", "{/}", "{//}", "{/.}", "{#}", "{%}", "{1}", "{2}", "{3}")


def _take_rest(invocation: Invocation) -> Sequence[str]:
    invocation.marks.add("rest-handled")
    return invocation.parsed.rest


def shell(invocation: Invocation) -> None:
    words = _take_rest(invocation)
    scope = invocation.scope.child()
    scope = replace(scope, options=frozenset(invocation.options.get("-O", ())))
    if words and invocation.parsed.argv[1:] == ["-n", *words]:
        invocation.marks.add("read-only")
        invocation.touch(words[0], "read")
    elif "-c" in invocation.options:
        words = words[1:] if words and words[0] == "-" else words
        invocation.marks.add("runs-code")
        invocation.unknowable |= not words
        named = scope.set("0", tuple(words[1:2]) or None).set("@", tuple(words[2:]))
        invocation.launch(words[0] if words else "", named)
    elif not words or "-s" in invocation.options or words[0] in _STANDARD_INPUT:
        invocation.run_input(scope)
    else:
        invocation.unknowable |= words[0] == PROCESS_PIPE or (is_opaque(words[0]) and not invocation.context.templated)
        invocation.touch(words[0], "read")
        invocation.marks.add("changes")
        if not is_opaque(words[0]):
            invocation.launch([invocation.path(words[0]), *words[1:]], part_of_wrapper=True)


def source(invocation: Invocation) -> None:
    for script in invocation.operands[:1]:
        if script in _STANDARD_INPUT:
            invocation.run_input(invocation.scope)
        invocation.unknowable |= script == PROCESS_PIPE


def python(invocation: Invocation) -> None:
    if "-m" in invocation.options:
        words = _take_rest(invocation)
        invocation.launch(words, part_of_wrapper=True)
        # Any other module is the project's own, whichever program shares its name.
        if words and words[0] in _PYTHON_TOOLS:
            invocation.marks.add("read-only")
    elif "-c" in invocation.options:
        for word in _take_rest(invocation)[1:]:
            mention(invocation, word)


def env(invocation: Invocation) -> None:
    words = _take_rest(invocation)
    if "-S" in invocation.options and words:
        split_words = invocation.words_in(words[0].replace("${", UNKNOWN).replace("\\_", " "))
        invocation.launch(["env", *split_words, *words[1:]])
        return
    clears = "-i" in invocation.options or (bool(words) and words[0] == "-")
    removed = invocation.scope.exported if clears else invocation.options.get("-u", ())
    invocation.scope = replace(invocation.scope, exported=invocation.scope.exported.difference(removed))
    scope, command = with_assignments(invocation, words[1:] if words and words[0] == "-" else words)
    invocation.launch(command, scope)


def xargs(invocation: Invocation) -> None:
    words = _take_rest(invocation) or ["echo"]
    placeholders = [value for name in ("-I", "-i", "-J") for value in invocation.options.get(name, ())]
    placeholder = placeholders[-1] if placeholders else "{}" if "-i" in invocation.options else None
    command = [word.replace(placeholder, UNKNOWN) for word in words] if placeholder else [*words, UNKNOWN]
    if placeholder and placeholder.isalnum():
        command[0] = words[0]  # as in `xargs -I f find f`
    templated = bool(placeholder) and not any(UNKNOWN in word for word in words)
    invocation.launch(command, stdin=Stdin("file"), find_results=None, templated=templated)


def parallel(invocation: Invocation) -> None:
    """The command of `parallel` is shell code. With no command, each argument or line of input is a command."""
    words = _take_rest(invocation)
    end = next((index for index, word in enumerate(words) if word.startswith(":::")), len(words))
    code = template = shlex.join(words[:end]) if "-q" in invocation.options else " ".join(words[:end])
    arguments = [word for word in words[end:] if not word.startswith(":::")]
    if not code:
        invocation.unknowable |= not arguments or "::::" in words
        for argument in arguments:
            invocation.launch(argument)
        return
    for placeholder in (*invocation.options.get("-I", ()), *_PARALLEL_PLACEHOLDERS):
        code = code.replace(placeholder or "{}", UNKNOWN)
    code = code if code != template else f"{code} {UNKNOWN}"
    for value in [*map(shlex.quote, arguments)] if arguments and UNKNOWN not in template else [UNKNOWN]:
        filled = code.replace(UNKNOWN, value)
        invocation.builder.disk.spend(len(filled) // 50)
        invocation.launch(filled, stdin=Stdin("file"), find_results=None, templated=UNKNOWN not in template)


def after_dashes(invocation: Invocation) -> None:
    argv = invocation.parsed.argv
    if "--" in argv:
        invocation.launch(argv[argv.index("--") + 1 :])


def dashed(invocation: Invocation) -> None:
    """`docker-compose` is `docker compose`."""
    invocation.launch([*invocation.parsed.program.split("-", 1), *invocation.parsed.argv[1:]], part_of_wrapper=True)


def node_packages(invocation: Invocation) -> None:
    """`yarn` alone is `yarn install`."""
    parsed = invocation.parsed
    if parsed.program == "yarn" and not parsed.words and "read-only" not in invocation.marks:
        invocation.launch([*parsed.argv, "install"], part_of_wrapper=True)
