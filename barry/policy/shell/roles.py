"""The table of programs gives each operand and option value a role, such as `read`. These functions apply the roles."""

import re
from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from barry.policy.globs import matches_any_glob
from barry.policy.hosts import local_path
from barry.policy.shell import network_roles
from barry.policy.shell.expansion import expand_braces
from barry.policy.shell.inline import InlineEffects, awk_effects, sed_effects
from barry.policy.shell.invocation import Invocation, Stdin
from barry.policy.shell.scope import Scope
from barry.policy.shell.script import is_stream
from barry.policy.shell.syntax import Unquoted
from barry.policy.shell.unknown import UNKNOWN, is_opaque
from barry.protocol.policy import FileUse, NameFilter

ApplyRole = Callable[[Invocation, str], None]

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_UNLIKE_A_PATH = re.compile(r"[\w-]*\Z|\S*\s")
_FORM_FILE = re.compile(r'[^=]*=[@<]"?([^;"]*)')
_ONE_FOLDER = re.compile(r"(?:\*\*?/|\./)?([^/]+)/\*{0,2}")

_RIPGREP_TYPES = {
    "c": "*.[chH] *.[chH].in *.cats",
    "cpp": "*.[ChH] *.cc *.[ch]pp *.[ch]xx *.hh *.inl *.in",
    "css": "*.css *.scss",
    "go": "*.go",
    "html": "*.htm *.html *.ejs",
    "java": "*.java *.jsp *.jspx *.properties",
    "js": "*.js *.jsx *.vue *.cjs *.mjs",
    "json": "*.json *.sarif composer.lock",
    "markdown": "*.md *.mdx *.markdown *.mdown *.mdwn *.mkd *.mkdn",
    "md": "*.md *.mdx *.markdown *.mdown *.mdwn *.mkd *.mkdn",
    "php": "*.php *.php[3-8] *.pht *.phtml",
    "py": "*.py *.pyi",
    "python": "*.py *.pyi",
    "ruby": "*.rb *.rbw *.rake *.gemspec Gemfile Rakefile config.ru .irbrc",
    "rust": "*.rs",
    "sql": "*.sql *.psql",
    "toml": "*.toml Cargo.lock",
    "ts": "*.ts *.tsx *.cts *.mts",
    "txt": "*.txt",
    "typescript": "*.ts *.tsx *.cts *.mts",
    "yaml": "*.yaml *.yml",
}


def _nothing(invocation: Invocation, word: str) -> None:
    pass


# Files


def _read(invocation: Invocation, word: str) -> None:
    invocation.touch(word, "read", whole="recursive" in invocation.marks)


def _write(invocation: Invocation, word: str) -> None:
    invocation.touch(word, "write", whole="recursive" in invocation.marks)


def _edit(invocation: Invocation, word: str) -> None:
    _read(invocation, word)
    _write(invocation, word)


def _folder(invocation: Invocation, word: str) -> None:
    invocation.touch(word, "write")
    invocation.builder.new_folders.add(invocation.path(word).rstrip("/"))


def _source(invocation: Invocation, word: str) -> None:
    _read(invocation, word)
    invocation.sources.append(word)


def _move(invocation: Invocation, word: str) -> None:
    invocation.touch(word, "write", whole=True)
    invocation.sources.append(word)
    if not invocation.context.remote:
        invocation.discards.append(FileUse(invocation.path(word), "write", NameFilter()))


def target(invocation: Invocation, word: str) -> None:
    """Where `cp` and its kin put their sources: at this path, or inside it if it is a folder."""
    is_folder = word.endswith("/") or len(invocation.sources) > 1 or invocation.is_folder(word)
    if not invocation.sources or not is_folder or "-T" in invocation.options:
        invocation.touch(
            word, "write", whole=not is_folder and any(_is_tree(invocation, s) for s in invocation.sources)
        )
        return
    for source in invocation.sources:
        name = source.rstrip("/").rpartition("/")[2]
        copies_contents = name == "." or (source.endswith("/") and "slash-copies-contents" in invocation.marks)
        if copies_contents and invocation.is_folder(source):
            entries = invocation.builder.disk.entries(invocation.path(source))
            names = ["."] if entries is None else [entry.name for entry in entries]
        else:
            names = [name]
        for name in names:
            inside = f"{word.rstrip('/')}/{name}"
            invocation.touch(inside, "write", whole=_is_tree(invocation, source))


def _is_tree(invocation: Invocation, source: str) -> bool:
    takes_folders = "recursive" in invocation.marks or invocation.parsed.entry.name == "mv"
    return takes_folders and invocation.is_folder(source)


def mention(invocation: Invocation, word: str) -> None:
    """A word that may name a file, alone, in a list, or after `=` or `@`."""
    if path := local_path(word):
        invocation.touch(path, "mention")
        return
    if "://" in word:
        return
    name, equals, value = word.partition("=")
    candidates = [word, value] if equals and not name.startswith("-") else [value or word]
    if "," in word and " " not in word:
        invocation.builder.disk.spend(4 * word.count(","))
        candidates += [item.rpartition("=")[2] for item in word.split(",")]
    for candidate in candidates:
        candidate = candidate.removeprefix("@")
        # A plain word such as `secrets`, or a sentence that ends in `.env`, names a file only if there is one.
        is_text = _UNLIKE_A_PATH.match(candidate) and not invocation.builder.exists(invocation.path(candidate))
        if not is_text and not candidate.startswith("-"):
            invocation.touch(candidate, "mention")


def _unlisted(invocation: Invocation, word: str) -> None:
    if "read-only" not in invocation.marks:
        mention(invocation, word)


def _data(invocation: Invocation, word: str) -> None:
    """`@file`, or `name@file`."""
    name, at, path = word.partition("@")
    if at and (not name or ("=" not in name and "--data-urlencode" in invocation.options)):
        invocation.touch(path, "read")


def _field(invocation: Invocation, word: str) -> None:
    """`name=@file`, or `name=<file`."""
    if match := _FORM_FILE.match(word):
        invocation.touch(match[1], "read")


def _volume(invocation: Invocation, word: str) -> None:
    """A container's `host-path:path`, or `type=bind,source=host-path`."""
    fields = dict(field.partition("=")[::2] for field in word.split(","))
    invocation.touch(fields.get("source") or fields.get("src") or word.partition(":")[0], "mention")


def _dd_operand(invocation: Invocation, word: str) -> None:
    """An operand of `dd`."""
    name, _, value = word.partition("=")
    if any(it.startswith("oflag=") and "append" in it for it in invocation.operands):
        invocation.marks.add("preserves")
    if name in ("if", "of"):
        invocation.touch(value, "read" if name == "if" else "write")
    elif UNKNOWN in name:
        invocation.marks.add("changes")


def _cookie(invocation: Invocation, word: str) -> None:
    if "=" not in word:
        invocation.touch(word, "read")


def _change(invocation: Invocation, word: str) -> None:
    """A word whose mere presence turns a query into a change."""
    invocation.marks.add("changes")


def _date_operand(invocation: Invocation, word: str) -> None:
    """An operand of `date` is a format to print, or else the time to set."""
    if not word.startswith("+"):
        invocation.marks.add("changes")


def _sysctl_operand(invocation: Invocation, word: str) -> None:
    """An operand of `sysctl` is a name to show, or `name=value` to set."""
    if "=" in word or UNKNOWN in word:
        invocation.marks.add("changes")


def _container_source(invocation: Invocation, word: str) -> None:
    """A local path, or a path in a container or a bucket. The word doesn't name the host."""
    if ":" in word.partition("/")[0]:
        invocation.sources.append(word.partition(":")[2])
    else:
        _source(invocation, word)


def _container_target(invocation: Invocation, word: str) -> None:
    if ":" not in word.partition("/")[0]:
        target(invocation, word)
    elif "fetches" in invocation.marks:
        invocation.marks.add("sends")


def _location(invocation: Invocation, word: str) -> None:
    """A source of `scp` or `rsync`: a local path, or `host:path`."""
    if remote := network_roles.remote_location(word):
        invocation.connect(network_roles.on_given_port(invocation, remote))
        invocation.sources.append(word.partition(":")[2])
    else:
        _source(invocation, word)
        if "moves" in invocation.marks:
            _write(invocation, word)
        if is_opaque(word) and not invocation.context.find_results:
            invocation.marks.add("fetches")


def _destination(invocation: Invocation, word: str) -> None:
    if remote := network_roles.remote_location(word):
        invocation.connect(network_roles.on_given_port(invocation, remote))
        invocation.marks.add("sends")
    else:
        target(invocation, word)
        if "deletes" in invocation.marks and any(source.endswith(("/", ".")) for source in invocation.sources):
            invocation.touch(word, "write", whole=True)
            invocation.discards.append(FileUse(invocation.path(word), "write", invocation.names))
        if word.startswith(UNKNOWN) and "/" not in word:
            invocation.marks.add("sends")


# Filters on a walk through a folder


def _globs(invocation: Invocation, pattern: str) -> list[str]:
    words = expand_braces([Unquoted(pattern)], invocation.builder.disk)
    return ["".join(part.text if isinstance(part, Unquoted) else "*" for part in word) for word in words]


def _include(invocation: Invocation, pattern: str) -> None:
    names = [glob.rpartition("/")[2].replace(UNKNOWN, "*") or "*" for glob in _globs(invocation, pattern)]
    invocation.builder.disk.spend(len(invocation.names.only) // 50)
    invocation.names = replace(invocation.names, only=(*invocation.names.only, *names))


def _include_last(invocation: Invocation, pattern: str) -> None:
    """In `grep` the last filter that matches wins, and if the first excludes, the default is to include."""
    skipped, had_only = invocation.names.skip, invocation.names.only
    _include(invocation, pattern)
    invocation.builder.disk.spend(len(skipped) * len(invocation.names.only))
    kept = [s for s in skipped if not any(_may_overlap(s, o) for o in invocation.names.only)]
    only = ("*",) if skipped and not had_only else invocation.names.only
    invocation.names = replace(invocation.names, only=only, skip=tuple(kept))


def _may_overlap(one: str, other: str) -> bool:
    return matches_any_glob(one, [other], if_too_long=True) or matches_any_glob(other, [one], if_too_long=True)


def _exclude_file(invocation: Invocation, pattern: str) -> None:
    invocation.builder.disk.spend(len(invocation.names.skip) // 50)
    if "/" not in pattern and UNKNOWN not in pattern:
        invocation.names = replace(invocation.names, skip=(*invocation.names.skip, pattern))


def _exclude_folder(invocation: Invocation, pattern: str) -> None:
    invocation.builder.disk.spend(len(invocation.names.skip_folders) // 50)
    if (match := _ONE_FOLDER.fullmatch(pattern.rstrip("/") + "/")) and UNKNOWN not in pattern:
        invocation.names = replace(invocation.names, skip_folders=(*invocation.names.skip_folders, match[1]))


def _exclude(invocation: Invocation, pattern: str) -> None:
    if "unfiltered" in invocation.marks:
        return
    if match := _ONE_FOLDER.fullmatch(pattern):
        _exclude_folder(invocation, match[1])
    else:
        name = pattern.removeprefix("**/").removeprefix("./")
        _exclude_file(invocation, name)
        _exclude_folder(invocation, name)


def _glob(invocation: Invocation, pattern: str) -> None:
    if pattern.startswith("!"):
        for glob in _globs(invocation, pattern[1:]):
            _exclude(invocation, glob)
    else:
        # A later glob wins over an earlier exclusion.
        invocation.names = replace(invocation.names, skip=())
        _include(invocation, pattern)


def _file_type(invocation: Invocation, name: str) -> None:
    for glob in _RIPGREP_TYPES.get(name, "*").split():
        _include(invocation, glob)


def _chdir(invocation: Invocation, word: str) -> None:
    invocation.scope = invocation.scope.moved_to(invocation.path(word))


# Code


def _script(invocation: Invocation, code: str) -> None:
    invocation.marks.add("runs-code")
    invocation.launch(code)


def _helper(invocation: Invocation, code: str) -> None:
    """A command that the program runs in the course of its own work."""
    invocation.marks.add("unsafe")
    invocation.launch(code, stdin=Stdin("file"), templated=True)


def _inline_program(effects_of: Callable[[str], InlineEffects], invocation: Invocation, program: str) -> None:
    invocation.builder.disk.spend(len(program) // 4 + 4 * program.count("["))
    effects = effects_of(program)
    if effects.changes:
        invocation.marks.add("changes")
    for path in effects.reads:
        invocation.touch(path, "read")
    for path in effects.writes:
        invocation.touch(path, "write")
    for command in effects.commands:
        invocation.launch(command, stdin=Stdin("pipe"))


def _awk_input(invocation: Invocation, word: str) -> None:
    if not _ASSIGNMENT.match(word) and not is_stream(word):
        invocation.touch(word, "read")


def with_assignments(invocation: Invocation, words: Sequence[str]) -> tuple[Scope, Sequence[str]]:
    """The scope with the leading `NAME=value` words of `env` or `sudo` applied, and the words after them."""
    scope = invocation.scope
    for index, word in enumerate(words):
        name, equals, value = word.partition("=")
        if not equals or UNKNOWN in name:
            return scope, words[index:]
        invocation.builder.disk.spend(1 + scope.size // 50)
        scope = scope.set(name, (value,), export=True)
    return scope, ()


PREPARING_ROLES: dict[str, ApplyRole] = {
    "chdir": _chdir,
    "exclude": _exclude,
    "exclude-file": _exclude_file,
    "exclude-folder": _exclude_folder,
    "file-type": _file_type,
    "glob": _glob,
    "include": _include,
    "include-last": _include_last,
    "method": network_roles.method,
}
"""These roles change the meaning of other words, so they are applied first."""

ROLES: dict[str, ApplyRole] = {
    "text": _nothing,
    "name": _nothing,
    "port": _nothing,
    "mention": mention,
    "unlisted": _unlisted,
    "read": _read,
    "write": _write,
    "edit": _edit,
    "input": lambda invocation, word: invocation.touch(word, "read"),
    "output": lambda invocation, word: invocation.touch(word, "write"),
    "tree": lambda invocation, word: invocation.touch(word, "read", whole=True),
    "folder": _folder,
    "source": _source,
    "move": _move,
    "target": target,
    "data": _data,
    "field": _field,
    "volume": _volume,
    "dd-operand": _dd_operand,
    "cookie": _cookie,
    "date-operand": _date_operand,
    "sysctl-operand": _sysctl_operand,
    "change": _change,
    "far-source": _container_source,
    "far-target": _container_target,
    "location": _location,
    "destination": _destination,
    "script": _script,
    "helper": _helper,
    "sed": partial(_inline_program, sed_effects),
    "awk": partial(_inline_program, awk_effects),
    "awk-input": _awk_input,
    "url": network_roles.url,
    "proxy": network_roles.proxy,
    "host": network_roles.host,
    "repository": network_roles.repository,
    "package": network_roles.package,
    "image": network_roles.image,
    "address": network_roles.address,
    "manifest": network_roles.manifest,
    "server": network_roles.server,
    "lookup": network_roles.lookup,
    "module": network_roles.module,
    "forward": network_roles.forward,
    "socket": network_roles.socket,
    "hosted-repository": network_roles.hosted_repository,
}
