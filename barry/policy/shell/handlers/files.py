"""Programs whose options decide which files they read and write."""

from posixpath import basename, dirname, normpath

from barry.policy.shell.invocation import Invocation
from barry.policy.shell.roles import PREPARING_ROLES
from barry.policy.shell.unknown import UNKNOWN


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


def ln(call: Invocation) -> None:
    """A symbolic link's target starts from the link's folder. A hard link is one more way to write its target."""
    targets = [*call.reading.operands]
    folders = call.options.get("-t") or (["."] if len(targets) < 2 else [])
    place = folders[-1] if folders else targets.pop()
    is_folder = folders or len(targets) > 1 or place.endswith("/") or call.findings.is_folder(call.path(place))
    for target in targets:
        link = f"{place}/{basename(target.rstrip('/'))}" if is_folder and "-T" not in call.options else place
        if "-s" not in call.options:
            call.touch(target, "write")
        elif "-r" not in call.options and not target.startswith(("/", UNKNOWN)):
            target = f"{dirname(call.path(link))}/{target}"
        call.touch(target, "read")
        call.touch(link, "write")
        made, leads_to = call.path(link), call.path(target)
        if not call.setting.remote and UNKNOWN not in made + leads_to:
            call.findings.links[normpath(made)] = leads_to


def unzip(call: Invocation) -> None:
    if "read-only" not in call.marks and "-d" not in call.options:
        for member in call.reading.operands[1:] or ["."]:
            call.touch(member, "write")
