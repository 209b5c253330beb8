"""Which file `git config` writes, and whether it changes only an inert setting."""

from barry.policy.git_settings import NAMED_SECTIONS, Setting
from barry.policy.shell.invocation import Invocation
from barry.policy.shell.unknown import UNKNOWN
from barry.protocol.policy import FileUse

_ACTIONS = {
    "--unset": "unset",
    "--unset-all": "unset",
    "--remove-section": "remove-section",
    "--rename-section": "rename-section",
}
# Any other option might take a value, which would then be mistaken for the setting's name.
_PLAIN_OPTIONS = frozenset(
    """
    --local --worktree -f --file --add --append --all --replace-all --fixed-value --bool --int --bool-or-int
    -t --type --
    """.split()
)


def record_settings_written(invocation: Invocation, top_level: str) -> None:
    for path in _settings_written(invocation, top_level):
        if _changes_only_inert_settings(invocation) and not (invocation.context.remote or UNKNOWN in path):
            invocation.marks.add("changes")
            invocation.builder.add_file(FileUse(invocation.path(path), "write", sets_inert_git_setting=True))
        else:
            invocation.touch(path, "write")


def _settings_written(invocation: Invocation, top_level: str) -> list[str]:
    parsed, options = invocation.parsed, invocation.options
    assigns = len(parsed.subcommands) == 1 and len(parsed.operands) > 1 and "--get" not in options
    if not assigns and "changes" not in invocation.marks and "read-only" in invocation.marks:
        return []
    if "--global" in options:
        return [invocation.scope.text("HOME") + "/.gitconfig"]
    return options.get("-f") or ["/etc/gitconfig" if "--system" in options else f"{top_level}/.git/config"]


def _changes_only_inert_settings(invocation: Invocation) -> bool:
    argv, operands = invocation.parsed.argv, invocation.operands
    words = argv[argv.index("config") :] if "config" in argv else argv
    options = {word.partition("=")[0] for word in words if word.startswith("-") and word not in operands[1:]}
    if not operands or not options <= _PLAIN_OPTIONS | _ACTIONS.keys():
        return False
    [action, *_] = [*invocation.parsed.subcommands[1:], *(_ACTIONS[it] for it in options & _ACTIONS.keys()), "set"]
    if action in ("remove-section", "rename-section"):
        sections = {section if subsection else "" for section, _, subsection in (it.partition(".") for it in operands)}
        return len(sections) == 1 and sections <= set(NAMED_SECTIONS)
    setting = Setting.named(*operands[:2])
    if UNKNOWN in setting.key:
        return False
    if action == "unset":
        return setting.inert_values is not None
    # Text that isn't known might be anything, so the setting must be inert with the worst that it could be.
    worst = setting._replace(value=setting.value.replace(UNKNOWN, "!ext::\n"))
    return action == "set" and len(operands) > 1 and worst.is_inert
