"""The adapter for Claude Code."""

from barry.harnesses.claude_code.events import event_reader
from barry.harnesses.claude_code.footprint import footprint
from barry.harnesses.claude_code.hook import answer_hook, read_hook
from barry.harnesses.claude_code.launch import check_arguments, plan
from barry.harnesses.claude_code.tools import TOOLS, native_call

INSTALL_HINT = "npm install -g @anthropic-ai/claude-code"

__all__ = [
    "INSTALL_HINT",
    "TOOLS",
    "answer_hook",
    "check_arguments",
    "event_reader",
    "footprint",
    "native_call",
    "plan",
    "read_hook",
]
