"""Programs whose options decide which files they read and write."""

from barry.policy.shell.invocation import Invocation
from barry.policy.shell.roles import PREPARING_ROLES


def tar(call: Invocation) -> None:
    """The archive's path starts from the working directory, and a member's from the last `-C`."""
    packs = "packs" in call.marks
    for archive in call.options.get("-f", ()):
        call.touch(archive, "write" if packs or "--delete" in call.options else "read")
    members, folders = call.reading.operands, list(reversed(call.options.get("-C", ())))
    named = set(members) if packs else set()
    for word in call.reading.argv[1:]:
        if folders and word in (folders[-1], "-C" + folders[-1], "--directory=" + folders[-1]):
            call.scope = call.scope.moved_to(call.path(folders.pop()))
        elif word in named:
            call.touch(word, "read", whole=True)
            if "--remove-files" in call.options:
                call.touch(word, "write", whole=True)
    if "-x" in call.options and "-O" not in call.options:
        for member in members or ["."]:
            call.touch(member, "write")


def zip_(call: Invocation) -> None:
    """`-x` and `-i` take every word up to the next option."""
    role, operands = None, []
    remaining = list(reversed(call.reading.operands))
    for word in call.reading.argv[1:]:
        if word.startswith("-") and word != "-":
            role = {"-x": "exclude", "--exclude": "exclude", "-i": "include", "--include": "include"}.get(word)
        elif remaining and word == remaining[-1]:
            remaining.pop()
            if role:
                PREPARING_ROLES[role](call, word)
            else:
                operands.append(word)
    for archive in operands[:1]:
        call.touch(archive, "write")
    for member in operands[1:]:
        call.touch(member, "read", whole="recursive" in call.marks)
        if "-m" in call.options:
            call.touch(member, "write", whole="recursive" in call.marks)


def grep(call: Invocation) -> None:
    """With no file named, `grep -r` searches the working directory, as does `rg` unless it has input."""
    if "recurse" in call.options.get("-d", ()):
        call.marks.add("recursive")
    roles = call.reading.layout().roles(len(call.reading.operands) + 1)
    names_a_file = "read" in roles[:-1]
    reads_input = "reads-input" in call.marks and call.setting.stdin.source != "terminal"
    if "recursive" in call.marks and roles[-1] == "read" and not names_a_file and not reads_input:
        call.touch(".", "read", whole=True)


def sed(call: Invocation) -> None:
    """BSD's `sed -i ''` takes the suffix as a word of its own."""
    if "-i" in call.options and call.reading.operands[:1] == [""]:
        del call.reading.operands[0]
