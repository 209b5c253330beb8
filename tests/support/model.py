"""Steps for the scripted model."""

from barry.harnesses.adapter import ToolUse


def use(tool, /, **input):
    return ToolUse(tool, input)
