"""Which git settings are *inert*: known to start no program, and to point git at no other files or hooks.

`files.exceptGitSettings` lets a session change these, and no others, in a write-protected git configuration. The
watcher imports this module, so it needs no third-party package.
"""

import posixpath
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from barry.system.repositories import REHEARSALS

CONFIG_NAMES = ("config", "config.worktree")
NAMED_SECTIONS = ("remote", "branch", "submodule")
"""Their settings concern one remote, branch or submodule, and git removes them with it."""

_ANY = r"(?s:.*)"
_OFF = r"(?i:false|no|off|0)"
_RELATIVE_PATH = r"(?!.*\.\.)[\w.][\w./-]*"
# `NAME::…` and an unknown scheme start a helper program, and ssh would take a host that starts with `-` as an option.
_URL = r"(?![\w+.-]*::)(?!(?:[^/]*://)?(?:[^/]*[@\[])?-)(?:(?:https?|ssh|git|file|git\+ssh)://|(?![^/]*://))[^\n]*"
_UNFORCED_REFSPEC = r"[^+:\s]\S*"
# An alias may start with git's own options, such as `-c`, and some subcommands have options that run a command.
_ALIAS = (
    r"(?:add|blame|branch|checkout|commit|describe|diff|log|ls-files|reflog|reset|restore|rev-parse|shortlog|show|stash"
    r"""|status|switch|tag)(?: (?!.*-['"]*-['"]*o['"]*u)[^\\\n]*)?"""  # `--output` writes a file
    r"|(?:cherry-pick|fetch|merge|pull|push|rebase|remote|revert)"
    r"(?: (?:-[uv]|--(?:abort|all|continue|ff-only|no-ff|prune|rebase|tags)))*"
)

# By section, the keys that are inert with any value. `.*` is any subsection, and `*` any key.
_INERT_KEYS = {
    "advice": "*",
    "am": "keepcr threeway",
    "apply": "ignorewhitespace whitespace",
    "author": "email name",
    "blame": "coloring date markignoredlines markunblamablelines showemail",
    "branch": "autosetupmerge autosetuprebase sort",
    "branch.*": "description gh-merge-base github-pr-base-branch github-pr-owner-number merge rebase vscode-merge-base",
    "checkout": "defaultremote guess workers",
    "color": "*",
    "color.*": "*",
    "column": "*",
    "commit": "cleanup gpgsign status verbose",
    "committer": "email name",
    "core": """abbrev autocrlf checkstat commentchar commitgraph compression eol filemode ignorecase logallrefupdates
        longpaths multipackindex precomposeunicode preloadindex quotepath repositoryformatversion safecrlf
        sparsecheckout sparsecheckoutcone splitindex symlinks trustctime untrackedcache whitespace""",
    "diff": """algorithm colormoved colormovedws context ignoresubmodules indentheuristic mnemonicprefix noprefix
        relative renamelimit renames submodule wserrorhighlight""",
    "extensions": "objectformat refstorage relativeworktrees worktreeconfig",
    "feature": "manyfiles",
    "fetch": "all parallel prune prunetags recursesubmodules showforcedupdates writecommitgraph",
    "format": "numbered pretty signoff subjectprefix",
    "gc": "auto autodetach autopacklimit writecommitgraph",
    "gpg": "format",
    "grep": "column extendedregexp fullname linenumber patterntype",
    "http": "lowspeedlimit lowspeedtime postbuffer version",
    "i18n": "commitencoding logoutputencoding",
    "index": "skiphash sparse threads version",
    "init": "defaultbranch",
    "lfs": "concurrenttransfers fetchexclude fetchinclude locksverify repositoryformatversion",
    "lfs.*": "access locksverify",
    "log": "abbrevcommit date decorate follow mailmap showroot",
    "maintenance": "auto",
    "merge": "autostash conflictstyle ff log renamelimit renames renormalize stat",
    "pack": "compression depth threads window windowmemory",
    "pretty": "*",
    "protocol": "version",
    "pull": "autostash ff rebase",
    "push": "autosetupremote default followtags recursesubmodules useforceifincludes",
    "rebase": "abbreviatecommands autosquash autostash forkpoint missingcommitscheck rebasemerges stat updaterefs",
    "remote.*": """fetch followremotehead gh-resolved glab-resolved partialclonefilter promisor prune prunetags
        skipdefaultupdate skipfetchall tagopt""",
    "rerere": "autoupdate enabled",
    "stash": "showincludeuntracked showpatch showstat",
    "status": "aheadbehind branch relativepaths renames short showstash showuntrackedfiles submodulesummary",
    "submodule": "active fetchjobs propagatebranches recurse",
    "submodule.*": "active branch fetchrecursesubmodules ignore shallow",
    "tag": "forcesignannotated gpgsign sort",
    "user": "email name signingkey useconfigonly",
    "worktree": "guessremote userelativepaths",
}
# The keys that are inert only with a value that matches.
_INERT_VALUES = {
    "alias.*": _ALIAS,
    "blame.ignorerevsfile": _RELATIVE_PATH,
    "branch.*.pushremote": _URL,
    "branch.*.remote": _URL,
    "core.bare": _OFF,
    "extensions.partialclone": _URL,
    "remote.pushdefault": _URL,
    "remote.*.mirror": _OFF,  # this and `push` could make a plain `git push` force or delete
    "remote.*.push": _UNFORCED_REFSPEC,
    "remote.*.pushurl": _URL,
    "remote.*.url": _URL,
    "submodule.*.update": "checkout|merge|none|rebase",
    "submodule.*.url": _URL,
}
_VALUES = {f"{section}.{key}": _ANY for section, keys in _INERT_KEYS.items() for key in keys.split()} | _INERT_VALUES

# The grammar of git's config.c. Whatever git might read in another way is an error here.
_ENTRY = r"""(?x)
    [ \t\r\n]+ | [#;][^\n]*
    | \[ (?P<section>[A-Za-z0-9.-]+) (?: [ \t]+ "(?P<subsection>(?:[^"\\\n]|\\[^\n])*)" )? \]
    | (?P<key>[A-Za-z][A-Za-z0-9-]*) [ \t]* (?:
        \n | = (?P<value>(?: [^"\\\n#;] | \\[ntb"\\\n] | "(?:[^"\\\n]|\\[ntb"\\\n])*" )*) (?=[\n#;]|\Z)
    )
"""
_ESCAPES = {"n": "\n", "t": "\t", "b": "\b", "\n": ""}


class Setting(NamedTuple):
    section: str
    subsection: str | None
    key: str
    value: str = "true"

    @classmethod
    def named(cls, name: str, value: str = "true") -> "Setting":
        section, _, rest = name.partition(".")
        subsection, dot, key = rest.rpartition(".")
        return cls(section.lower(), subsection if dot else None, key.lower(), value)

    @property
    def name(self) -> str:
        return ".".join(part for part in self[:3] if part is not None)

    @property
    def inert_values(self) -> str | None:
        """A regex, or None if no value makes the setting inert."""
        section = self.section if self.subsection is None else f"{self.section}.*"
        return _VALUES.get(f"{section}.{self.key}") or _VALUES.get(f"{section}.*")

    @property
    def is_inert(self) -> bool:
        return bool((values := self.inert_values) and re.fullmatch(values, self.value))

    @property
    def is_work_tree(self) -> bool:
        return self[:3] == ("core", None, "worktree")


def parse_config(content: bytes) -> list[Setting]:
    """Raises `ValueError`."""
    if b"\0" in content:
        raise ValueError("it holds a null byte")
    text = content.decode(errors="surrogateescape").removeprefix("\ufeff").replace("\r\n", "\n") + "\n"
    entries, settings, section, position = re.compile(_ENTRY), [], "", 0
    while position < len(text):
        if not (entry := entries.match(text, position)) or (entry["key"] and not section):
            raise ValueError(f"line {len(text[: position + 1].splitlines())} is not valid")
        if entry["section"]:
            subsection = [] if entry["subsection"] is None else [re.sub(r"\\(.)", r"\1", entry["subsection"])]
            section = ".".join([entry["section"].lower(), *subsection])
        elif entry["key"]:
            value = "true" if entry["value"] is None else _unquoted(entry["value"])
            settings.append(Setting.named(f"{section}.{entry['key']}", value))
        position = entry.end()
    return settings


def _unquoted(written: str) -> str:
    """Git drops the unquoted blanks at both ends, even those beyond an empty `""` or a continued line."""
    value, blanks, is_quoted = "", "", False
    for piece in re.findall(r'(?s)\\.|[" \t\r]|[^\\" \t\r]+', written):
        if piece in " \t\r" and not is_quoted:
            blanks += piece if value else ""
            continue
        is_quoted ^= piece == '"'
        value += blanks + (_ESCAPES.get(piece[1], piece[1]) if piece[0] == "\\" else piece.strip('"'))
        blanks = ""
    return value


def is_inert_config(content: bytes, path: str = "") -> bool:
    """Whether a whole file is inert. With its `path`, a `core.worktree` must also stay in the superproject."""
    try:
        settings = parse_config(content)
    except ValueError:
        return False
    return all(it.is_inert or (it.is_work_tree and _may_be_a_submodule(it.value, path)) for it in settings)


def _may_be_a_submodule(work_tree: str, config_path: str) -> bool:
    if not re.fullmatch(r"(?:\.\./){3,}(?:(?!\.\.?(?:/|\Z)|(?i:\.git)(?:/|\Z))[^/]+(?:/|\Z))+", work_tree):
        return False
    # A linked worktree may be anywhere, and so may a rehearsal's.
    if not config_path or re.search(rf"/(?:worktrees|{REHEARSALS})/[^/]+/modules/", config_path):
        return True
    superproject, found, _ = config_path.partition("/.git/modules/")
    folder = posixpath.normpath(posixpath.join(posixpath.dirname(config_path), work_tree))
    return bool(found) and folder.startswith(f"{superproject}/")


def protected_changes(
    before: list[Setting], after: list[Setting], is_own_work_tree: Callable[[str], bool] | None = None
) -> list[str]:
    """The names of the settings that differ and are not inert. `is_own_work_tree` is given only for a submodule."""
    old_sections, new_sections = {it[:2] for it in before}, {it[:2] for it in after}
    movable = {it._replace(subsection="") for it in before if it.section in ("remote", "branch") and it.subsection}

    def protected(settings: list[Setting]) -> Iterator[Setting]:
        return (it for it in settings if not (it.is_inert or (it.is_work_tree and is_own_work_tree)))

    def goes_with_its_section(setting: Setting) -> bool:
        return setting.section in NAMED_SECTIONS and bool(setting.subsection) and setting[:2] not in new_sections

    def comes_with_a_new_name(setting: Setting) -> bool:
        """Git carries a remote's or a branch's settings along when it renames or copies one."""
        return (
            bool(setting.subsection) and setting[:2] not in old_sections and setting._replace(subsection="") in movable
        )

    old = [it for it in protected(before) if not goes_with_its_section(it)]
    new = [it for it in protected(after) if not comes_with_a_new_name(it)]
    work_trees = (it for it in after if it.is_work_tree and it not in before)
    changed = [it for it in work_trees if is_own_work_tree and not is_own_work_tree(it.value)]
    if old != new:  # the order counts too, since the last value wins
        differing = set(old) ^ set(new)
        changed += [it for it in (*new, *old) if it in differing or not differing]
    return list(dict.fromkeys(it.name for it in changed))


def is_config_file(path: str, git_folder: str) -> bool:
    """Whether a path is that of the configuration of a repository, or of one of its worktrees or submodules."""
    folder, name = posixpath.split(path)
    if name not in CONFIG_NAMES or not f"{folder}/".startswith(f"{git_folder}/"):
        return False
    return bool(re.fullmatch(r"(?s)(?:/worktrees/[^/]+)?(?:/modules/.+)?", folder[len(git_folder) :]))
