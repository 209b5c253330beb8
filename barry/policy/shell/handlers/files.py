"""Programs whose options decide which files they read and write."""

from posixpath import basename, dirname, normpath

from barry.policy.shell.invocation import Invocation
from barry.policy.shell.roles import PREPARING_ROLES
from barry.policy.shell.unknown import UNKNOWN


def tar(invocation: Invocation) -> None:
    """The archive's path starts from the working directory, and a member's from the last `-C`."""
    packs = "packs" in invocation.marks
    for archive in invocation.options.get("-f", ()):
        invocation.touch(archive, "write" if packs or "--delete" in invocation.options else "read")
    members, folders = invocation.operands, list(reversed(invocation.options.get("-C", ())))
    named = set(members) if packs else set()
    for word in invocation.parsed.argv[1:]:
        if folders and word in (folders[-1], "-C" + folders[-1], "--directory=" + folders[-1]):
            invocation.scope = invocation.scope.moved_to(invocation.path(folders.pop()))
        elif word in named:
            invocation.touch(word, "read", whole=True)
            if "--remove-files" in invocation.options:
                invocation.touch(word, "write", whole=True)
    if "-x" in invocation.options and "-O" not in invocation.options:
        for member in members or ["."]:
            invocation.touch(member, "write")


def zip_(invocation: Invocation) -> None:
    """`-x` and `-i` take every word up to the next option."""
    role, operands = None, []
    remaining = list(reversed(invocation.operands))
    for word in invocation.parsed.argv[1:]:
        if word.startswith("-") and word != "-":
            role = {"-x": "exclude", "--exclude": "exclude", "-i": "include", "--include": "include"}.get(word)
        elif remaining and word == remaining[-1]:
            remaining.pop()
            if role:
                PREPARING_ROLES[role](invocation, word)
            else:
                operands.append(word)
    for archive in operands[:1]:
        invocation.touch(archive, "write")
    for member in operands[1:]:
        invocation.touch(member, "read", whole="recursive" in invocation.marks)
        if "-m" in invocation.options:
            invocation.touch(member, "write", whole="recursive" in invocation.marks)


def grep(invocation: Invocation) -> None:
    """With no file named, `grep -r` searches the working directory, as does `rg` unless it has input."""
    if "recurse" in invocation.options.get("-d", ()):
        invocation.marks.add("recursive")
    roles = invocation.parsed.layout().roles(len(invocation.operands) + 1)
    names_a_file = "read" in roles[:-1]
    reads_input = "reads-input" in invocation.marks and invocation.context.stdin.source != "terminal"
    if "recursive" in invocation.marks and roles[-1] == "read" and not names_a_file and not reads_input:
        invocation.touch(".", "read", whole=True)


def sed(invocation: Invocation) -> None:
    """BSD's `sed -i ''` takes the suffix as a word of its own."""
    if "-i" in invocation.options and invocation.operands[:1] == [""]:
        del invocation.operands[0]


def ln(invocation: Invocation) -> None:
    """A symbolic link's target starts from the link's folder. A hard link is one more way to write its target."""
    targets = [*invocation.operands]
    folders = invocation.options.get("-t") or (["."] if len(targets) < 2 else [])
    destination = folders[-1] if folders else targets.pop()
    is_folder = folders or len(targets) > 1 or destination.endswith("/") or invocation.is_folder(destination)
    for target in targets:
        goes_inside = is_folder and "-T" not in invocation.options
        link = f"{destination}/{basename(target.rstrip('/'))}" if goes_inside else destination
        if "-s" not in invocation.options:
            invocation.touch(target, "write")
        elif "-r" not in invocation.options and not target.startswith(("/", UNKNOWN)):
            target = f"{dirname(invocation.path(link))}/{target}"
        invocation.touch(target, "read")
        invocation.touch(link, "write")
        link_path, leads_to = invocation.path(link), invocation.path(target)
        if not invocation.context.remote and UNKNOWN not in link_path + leads_to:
            invocation.builder.links[normpath(link_path)] = leads_to


def unzip(invocation: Invocation) -> None:
    if "read-only" not in invocation.marks and "-d" not in invocation.options:
        for member in invocation.operands[1:] or ["."]:
            invocation.touch(member, "write")
