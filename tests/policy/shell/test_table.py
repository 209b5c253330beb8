"""The table of programs uses only words that the code understands."""

from barry.policy.shell.effects import WORD_ROLES
from barry.policy.shell.handlers import HANDLERS
from barry.policy.shell.roles import PREPARING_ROLES
from barry.policy.shell.table import COMMAND_ROLES, MARKS, programs


def entries():
    all_entries = list(programs().values())
    for entry in all_entries:
        all_entries += entry.subcommands.values()
    return all_entries


def test_it_covers_at_least_150_programs():
    assert len({entry.name for entry in programs().values()}) >= 150


def test_every_role_and_handler_exists():
    for entry in entries():
        assert entry.handler is None or entry.handler in HANDLERS
        for option in entry.options.values():
            assert set(option.roles) <= WORD_ROLES.keys() | PREPARING_ROLES.keys(), (entry.name, option)
        for operands in [entry.operands, *(operands for _, operands in entry.variants)]:
            assert set(operands.roles(5)) <= WORD_ROLES.keys() | COMMAND_ROLES, entry.name


def test_every_mark_exists_or_implies_an_option():
    for entry in entries():
        names = {option.name for option in entry.options.values()}
        assert entry.marks <= MARKS.keys(), entry.name
        for option in entry.options.values():
            assert set(option.marks) <= MARKS.keys() | names, (entry.name, option)


def test_conditions_name_options_by_their_first_spelling():
    for entry in entries():
        names = {option.name for option in entry.options.values()}
        for groups, _ in entry.variants:
            assert {name for group in groups for name in group} <= names, entry.name
