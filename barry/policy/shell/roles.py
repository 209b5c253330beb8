"""What each role in the table means: the effect of a word that has it."""

import re
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from barry.policy.globs import fits_any
from barry.policy.shell import places
from barry.policy.shell.braces import expand_braces
from barry.policy.shell.findings import is_stream
from barry.policy.shell.inline import InlineEffects, awk_effects, sed_effects
from barry.policy.shell.invocation import Input, Invocation
from barry.policy.shell.scope import Scope
from barry.policy.shell.syntax import Bare
from barry.policy.shell.unknown import UNKNOWN, is_opaque
from barry.policy.urls import local_path

Role = Callable[[Invocation, str], None]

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


def _nothing(call: Invocation, word: str) -> None:
    pass


# Files


def _read(call: Invocation, word: str) -> None:
    call.touch(word, "read", whole="recursive" in call.marks)


def _write(call: Invocation, word: str) -> None:
    call.touch(word, "write", whole="recursive" in call.marks)


def _edit(call: Invocation, word: str) -> None:
    _read(call, word)
    _write(call, word)


def _folder(call: Invocation, word: str) -> None:
    call.touch(word, "write")
    call.findings.new_folders.add(call.path(word).rstrip("/"))


def _source(call: Invocation, word: str) -> None:
    _read(call, word)
    call.sources.append(word)


def _move(call: Invocation, word: str) -> None:
    call.touch(word, "write", whole=True)
    call.sources.append(word)


def target(call: Invocation, word: str) -> None:
    """Where `cp` and its kin put their sources: at this path, or inside it if it is a folder."""
    is_folder = word.endswith("/") or len(call.sources) > 1 or call.findings.is_folder(call.path(word))
    if not call.sources or not is_folder or "-T" in call.options:
        call.touch(word, "write", whole=not is_folder and any(_is_tree(call, s) for s in call.sources))
        return
    for source in call.sources:
        name = source.rstrip("/").rpartition("/")[2]
        spills = name == "." or (source.endswith("/") and "slash-spills" in call.marks)
        if spills and call.findings.is_folder(call.path(source)):
            entries = call.findings.disk.entries(call.path(source))
            names = ["."] if entries is None else [entry.name for entry in entries]
        else:
            names = [name]
        for name in names:
            inside = f"{word.rstrip('/')}/{name}"
            call.touch(inside, "write", whole=_is_tree(call, source))


def _is_tree(call: Invocation, source: str) -> bool:
    takes_folders = "recursive" in call.marks or call.reading.entry.name == "mv"
    return takes_folders and call.findings.is_folder(call.path(source))


def mention(call: Invocation, word: str) -> None:
    """A word that may name a file, alone, in a list, or after `=` or `@`."""
    if path := local_path(word):
        call.touch(path, "mention")
        return
    if "://" in word:
        return
    name, equals, value = word.partition("=")
    candidates = [word, value] if equals and not name.startswith("-") else [value or word]
    if "," in word and " " not in word:
        call.findings.disk.spend(4 * word.count(","))
        candidates += [item.rpartition("=")[2] for item in word.split(",")]
    for candidate in candidates:
        candidate = candidate.removeprefix("@")
        # A plain word such as `secrets`, or a sentence that ends in `.env`, names a file only if there is one.
        is_text = _UNLIKE_A_PATH.match(candidate) and not call.findings.exists(call.path(candidate))
        if not is_text and not candidate.startswith("-"):
            call.touch(candidate, "mention")


def _unlisted(call: Invocation, word: str) -> None:
    if "read-only" not in call.marks:
        mention(call, word)


def _data(call: Invocation, word: str) -> None:
    """`@file`, or `name@file`."""
    name, at, path = word.partition("@")
    if at and (not name or ("=" not in name and "--data-urlencode" in call.options)):
        call.touch(path, "read")


def _field(call: Invocation, word: str) -> None:
    """`name=@file`, or `name=<file`."""
    if match := _FORM_FILE.match(word):
        call.touch(match[1], "read")


def _volume(call: Invocation, word: str) -> None:
    """A container's `host-path:path`, or `type=bind,source=host-path`."""
    fields = dict(field.partition("=")[::2] for field in word.split(","))
    call.touch(fields.get("source") or fields.get("src") or word.partition(":")[0], "mention")


def _setting(call: Invocation, word: str) -> None:
    """An operand of `dd`."""
    name, _, value = word.partition("=")
    if name in ("if", "of"):
        call.touch(value, "read" if name == "if" else "write")
    elif UNKNOWN in name:
        call.marks.add("changes")


def _cookie(call: Invocation, word: str) -> None:
    if "=" not in word:
        call.touch(word, "read")


def _change(call: Invocation, word: str) -> None:
    """A word whose mere presence turns a query into a change."""
    call.marks.add("changes")


def _clock(call: Invocation, word: str) -> None:
    """An operand of `date` is a format to print, or else the time to set."""
    if not word.startswith("+"):
        call.marks.add("changes")


def _knob(call: Invocation, word: str) -> None:
    """An operand of `sysctl` is a name to show, or `name=value` to set."""
    if "=" in word or UNKNOWN in word:
        call.marks.add("changes")


def _far_source(call: Invocation, word: str) -> None:
    """A path here, or one in a container or a bucket, whose host is not in the word."""
    if ":" in word.partition("/")[0]:
        call.sources.append(word.partition(":")[2])
    else:
        _source(call, word)


def _far_target(call: Invocation, word: str) -> None:
    if ":" not in word.partition("/")[0]:
        target(call, word)
    elif "fetches" in call.marks:
        call.marks.add("sends")


def _location(call: Invocation, word: str) -> None:
    if remote := places.remote_location(word):
        call.connect(places.on_given_port(call, remote))
        call.sources.append(word.partition(":")[2])
    else:
        _source(call, word)
        if "moves" in call.marks:
            _write(call, word)
        if is_opaque(word) and not call.setting.found:
            call.marks.add("fetches")


def _destination(call: Invocation, word: str) -> None:
    if remote := places.remote_location(word):
        call.connect(places.on_given_port(call, remote))
        call.marks.add("sends")
    else:
        target(call, word)
        if "deletes" in call.marks and any(source.endswith(("/", ".")) for source in call.sources):
            call.touch(word, "write", whole=True)
        if word.startswith(UNKNOWN) and "/" not in word:
            call.marks.add("sends")


# Which files a walk through a folder takes in


def _globs(call: Invocation, pattern: str) -> list[str]:
    words = expand_braces([Bare(pattern)], call.findings.disk)
    return ["".join(part.text if isinstance(part, Bare) else "*" for part in word) for word in words]


def _include(call: Invocation, pattern: str) -> None:
    names = [glob.rpartition("/")[2].replace(UNKNOWN, "*") or "*" for glob in _globs(call, pattern)]
    call.findings.disk.spend(len(call.names.only) // 50)
    call.names = replace(call.names, only=(*call.names.only, *names))


def _include_last(call: Invocation, pattern: str) -> None:
    """In `grep` the last filter that matches wins, and if the first excludes, the default is to include."""
    skipped, had_only = call.names.skip, call.names.only
    _include(call, pattern)
    call.findings.disk.spend(len(skipped) * len(call.names.only))
    kept = [s for s in skipped if not any(_may_overlap(s, o) for o in call.names.only)]
    only = ("*",) if skipped and not had_only else call.names.only
    call.names = replace(call.names, only=only, skip=tuple(kept))


def _may_overlap(one: str, other: str) -> bool:
    return fits_any(one, [other], if_too_long=True) or fits_any(other, [one], if_too_long=True)


def _exclude_file(call: Invocation, pattern: str) -> None:
    call.findings.disk.spend(len(call.names.skip) // 50)
    if "/" not in pattern and UNKNOWN not in pattern:
        call.names = replace(call.names, skip=(*call.names.skip, pattern))


def _exclude_folder(call: Invocation, pattern: str) -> None:
    call.findings.disk.spend(len(call.names.skip_folders) // 50)
    if (match := _ONE_FOLDER.fullmatch(pattern.rstrip("/") + "/")) and UNKNOWN not in pattern:
        call.names = replace(call.names, skip_folders=(*call.names.skip_folders, match[1]))


def _exclude(call: Invocation, pattern: str) -> None:
    if "unfiltered" in call.marks:
        return
    if match := _ONE_FOLDER.fullmatch(pattern):
        _exclude_folder(call, match[1])
    else:
        name = pattern.removeprefix("**/").removeprefix("./")
        _exclude_file(call, name)
        _exclude_folder(call, name)


def _glob(call: Invocation, pattern: str) -> None:
    if pattern.startswith("!"):
        for glob in _globs(call, pattern[1:]):
            _exclude(call, glob)
    else:
        # A later glob wins over an earlier exclusion.
        call.names = replace(call.names, skip=())
        _include(call, pattern)


def _file_type(call: Invocation, name: str) -> None:
    for glob in _RIPGREP_TYPES.get(name, "*").split():
        _include(call, glob)


def _chdir(call: Invocation, word: str) -> None:
    call.scope = call.scope.moved_to(call.path(word))


# Code


def _script(call: Invocation, code: str) -> None:
    call.marks.add("runs-code")
    call.launch(code)


def _helper(call: Invocation, code: str) -> None:
    """A command that the program runs in the course of its own work."""
    call.marks.add("unsafe")
    call.launch(code, stdin=Input("file"), templated=True)


def _inline(call: Invocation, effects: InlineEffects) -> None:
    if effects.changes:
        call.marks.add("changes")
    for path in effects.reads:
        call.touch(path, "read")
    for path in effects.writes:
        call.touch(path, "write")
    for command in effects.commands:
        call.launch(command, stdin=Input("pipe"))


def _sed(call: Invocation, program: str) -> None:
    call.findings.disk.spend(len(program) // 4 + 4 * program.count("["))
    _inline(call, sed_effects(program))


def _awk(call: Invocation, program: str) -> None:
    call.findings.disk.spend(len(program) // 4 + 4 * program.count("["))
    _inline(call, awk_effects(program))


def _awk_input(call: Invocation, word: str) -> None:
    if not _ASSIGNMENT.match(word) and not is_stream(word):
        call.touch(word, "read")


def with_assignments(call: Invocation, words: Sequence[str]) -> tuple[Scope, Sequence[str]]:
    """Take up the leading `NAME=value` words of `env` or `sudo`."""
    scope = call.scope
    for index, word in enumerate(words):
        name, equals, value = word.partition("=")
        if not equals or UNKNOWN in name:
            return scope, words[index:]
        call.findings.disk.spend(1 + scope.size // 50)
        scope = scope.set(name, (value,), export=True)
    return scope, ()


PREPARING_ROLES: dict[str, Role] = {
    "chdir": _chdir,
    "exclude": _exclude,
    "exclude-file": _exclude_file,
    "exclude-folder": _exclude_folder,
    "file-type": _file_type,
    "glob": _glob,
    "include": _include,
    "include-last": _include_last,
    "method": places.method,
}
"""These bear on the meaning of other words, so they are applied first."""

ROLES: dict[str, Role] = {
    "text": _nothing,
    "name": _nothing,
    "port": _nothing,
    "mention": mention,
    "unlisted": _unlisted,
    "read": _read,
    "write": _write,
    "edit": _edit,
    "input": lambda call, word: call.touch(word, "read"),
    "output": lambda call, word: call.touch(word, "write"),
    "tree": lambda call, word: call.touch(word, "read", whole=True),
    "folder": _folder,
    "source": _source,
    "move": _move,
    "target": target,
    "data": _data,
    "field": _field,
    "volume": _volume,
    "setting": _setting,
    "cookie": _cookie,
    "clock": _clock,
    "knob": _knob,
    "change": _change,
    "far-source": _far_source,
    "far-target": _far_target,
    "location": _location,
    "destination": _destination,
    "script": _script,
    "helper": _helper,
    "sed": _sed,
    "awk": _awk,
    "awk-input": _awk_input,
    "url": places.url,
    "proxy": places.proxy,
    "host": places.host,
    "repository": places.repository,
    "package": places.package,
    "image": places.image,
    "address": places.address,
    "manifest": places.manifest,
    "server": places.server,
    "lookup": places.lookup,
    "module": places.module,
    "forward": places.forward,
    "socket": places.socket,
    "hosted-repository": places.hosted_repository,
}
