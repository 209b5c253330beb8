"""Inputs on which a careless regex would take hours. The suite's time limit is the assertion's other half."""

from contextlib import suppress

import pytest

from barry.policy.secrets.formats import format_of, secrets_in_file, variables_in_npmrc

LONG = 500_000
FILES = {
    "quotes": (".npmrc", '"' * 200 + ";\n"),
    "blank lines": (".npmrc", "\n" * LONG),
    "spaces in a value": (".npmrc", f"a = b{' ' * LONG}c\n"),
    "spaces before a word": (".env", f"{' ' * LONG}?\n"),
    "spaces in a comment": (".env", f"# A=b{' ' * LONG}c\n"),
    "colons": (".docker/config.json", f'{{"{":" * LONG}": 1}}'),
    "open commands": (".env", f'A="{"$(a" * (LONG // 3)}\n'),
    "closed commands": (".env", f'A="{"$(a)" * (LONG // 4)}\n'),
    "labels": (".env", f"HOST={'a.' * (LONG // 2)}?\n"),
    "folders": (".env", f"A={'a.pem/' * (LONG // 6)}?\n"),
    "brackets": (".env", f"A={'[' * LONG}]\n"),
    "items": (".yarnrc.yml", f"a:\n{' ' * LONG}- b{' ' * LONG}c\n"),
    "spaces in a heading": (".pypirc", f"[{'] ' * (LONG // 2)}=\n"),
    "spaces after a name": (".yarnrc", f"a{' ' * LONG}b{' ' * LONG}c\n"),
    "assignments": (".bashrc", "A='" * (LONG // 3) + "A=" * LONG),
    "dashes": (".aws/config", f"{'- ' * LONG}a{' ' * LONG}"),
    "logins": (".env", f"A=a://{'a@' * (LONG // 2)}"),
    "open tags": ("NuGet.Config", '<a b="' * (LONG // 6)),
    "open comments": (".m2/settings.xml", "<!--" * (LONG // 4)),
}


@pytest.mark.parametrize(("name", "text"), FILES.values(), ids=list(FILES))
def test_a_file_of_any_shape_is_read_or_refused(name, text):
    assert not list(variables_in_npmrc(text))
    with suppress(ValueError):
        assert secrets_in_file(format_of(f"/{name}"), text) == []
