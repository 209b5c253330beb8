"""Narrows what a build's clean-up commands delete, where a path and a filter on names would take in too much."""

from itertools import pairwise

from barry.policy.shell import CommandRun

_OPERATORS = frozenset({"-o", "-or", ",", "!", "-not", "("})
_UNLIKE_FNMATCH = ("\\", "[")


def spares_all_work(run: CommandRun) -> bool:
    """Whether it deletes only what is ignored, or what is empty."""
    if run.parsed and run.parsed.subcommands == ["clean"]:
        return "-X" in run.parsed.options
    return "-empty" in _tests_before_deleting(run)


def path_globs(run: CommandRun) -> list[str]:
    """The globs of `find . -path GLOB -delete`. All that it deletes matches each, spelled from `./`."""
    globs = (value for test, value in pairwise(_tests_before_deleting(run)) if test == "-path")
    return [glob for glob in globs if not any(sign in glob for sign in _UNLIKE_FNMATCH)]


def _tests_before_deleting(run: CommandRun) -> list[str]:
    """Empty unless it is a `find .` whose tests must all hold, and whose one action comes last."""
    match [*run.parsed.argv] if run.parsed and run.parsed.program == "find" else []:
        case [_, ".", *tests, "-delete"] if tests and tests[0].startswith("-"):
            return tests if _OPERATORS.isdisjoint(tests) and "-delete" not in tests else []
    return []
