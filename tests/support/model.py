"""Steps for the scripted model."""

from barry.harnesses.adapter import Use


def use(tool, /, **input):
    return Use(tool, input)
