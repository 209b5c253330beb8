"""Which file `git config` writes."""

from barry.policy.shell.invocation import Invocation


def record_settings_written(invocation: Invocation, top_level: str) -> None:
    for path in _settings_written(invocation, top_level):
        invocation.touch(path, "write")


def _settings_written(invocation: Invocation, top_level: str) -> list[str]:
    parsed, options = invocation.parsed, invocation.options
    assigns = len(parsed.subcommands) == 1 and len(parsed.operands) > 1 and "--get" not in options
    if not assigns and "changes" not in invocation.marks and "read-only" in invocation.marks:
        return []
    if "--global" in options:
        return [invocation.scope.text("HOME") + "/.gitconfig"]
    return options.get("-f") or ["/etc/gitconfig" if "--system" in options else f"{top_level}/.git/config"]
