"""Which of the user's own arguments may go on to Codex."""

from collections.abc import Sequence
from itertools import pairwise

from barry.harnesses.adapter import Flags
from barry.protocol.messages import Refusal

# Barry checks Codex's settings before each launch, and would not see those that a flag adds or drops.
_CHANGE_SETTINGS = ("-c", "--config", "--disable", "-p", "--profile", "--ignore-user-config", "--trust")
_GO_ELSEWHERE = ("--remote", "--cloud", "--env", "-C", "--cd", "--worktree", "--")
_HARMLESS_WITH_A_VALUE = ("-m", "--model", "-s", "--sandbox", "-a", "--ask-for-approval", "--add-dir", "--color")
_HARMLESS = (
    *("--approve-for-me", "--dangerously-bypass-approvals-and-sandbox", "--yolo"),
    *("--no-alt-screen", "--strict-config", "--ephemeral"),
)
_OTHERS_WITH_A_VALUE = (
    *("--enable", "-i", "--image", "--local-provider", "-o", "--output-last-message", "--output-schema"),
    *("--thread-source", "--cyber-access-program"),
)

FLAGS = Flags(frozenset((*_CHANGE_SETTINGS, *_GO_ELSEWHERE)), frozenset((*_HARMLESS_WITH_A_VALUE, *_HARMLESS)))


def refuse_subcommands(arguments: Sequence[str]) -> None:
    """A bare word could turn the launch into `codex cloud` or `codex sandbox`, which no hook governs."""
    for before, word in pairwise(("", *arguments)):
        if not word.startswith("-") and before not in (*_HARMLESS_WITH_A_VALUE, *_OTHERS_WITH_A_VALUE):
            raise Refusal(
                f"Codex could take `{word}` for a subcommand. Give a prompt with `--prompt`, "
                "and a flag's value as `--flag=value`."
            )
