from textwrap import dedent

import pytest

from barry.catalog import changes
from barry.catalog.library import Library
from barry.catalog.policies import resolve_selection
from barry.catalog.registry import Registry
from barry.home import Home
from barry.protocol.identities import EditIdentity
from barry.protocol.messages import Refusal
from barry.protocol.resolver import Selection


class Catalog:
    """A home with no daemon. The identity under test is called `me`."""

    def __init__(self, root):
        self.root, self.home = root, Home(root / "home")
        self.home.create()

    @property
    def library(self):
        return Library(self.home)

    def write(self, path, text):
        path = self.root / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else dedent(text).lstrip("\n").encode())
        return path

    def identity(self, text, name="me"):
        return self.write(f"home/identities/{name}/identity.yaml", text)

    def bag(self, name, text="", *, tools=False, skills=()):
        """Registered unchecked, as if edited after `install`. `parent/name` is an extension."""
        folder = self.root / "bags" / name.replace("/", "/extensions/")
        body = dedent(text).lstrip("\n")
        self.write(folder / "bag.yaml", f"name: {folder.name}\n{body}\n" + "tools: tools.py\n" * tools)
        for file in ["tools.py"] * tools + [f"skills/{skill}/SKILL.md" for skill in skills]:
            self.write(folder / file, "")
        if "/" not in name:
            registry = Registry.load(self.home)
            registry.bags[name] = str(folder)
            registry.save(self.home)
        return folder

    def load(self, name="me"):
        return self.library.identity(name)

    def selection(self, name="me", **selected):
        return Selection(identity=name, workspace=str(self.root), user_home=str(self.root), **selected)

    def resolve(self, name="me", **selected):
        return resolve_selection(self.library, self.selection(name, **selected))

    def bounds(self, name="me", **selected):
        """Each bound's rules, less the one that every session has."""
        return {
            bound.name: {field: [rule.text for rule in rules] for field, rules in bound.rules.items()}
            for bound in self.resolve(name, **selected).policy.bounds
            if bound.name != "barry-self"
        }

    def grants(self, *traits, name="me"):
        policy = self.resolve(name, traits=traits, default_traits=False).policy
        return {(grant.namespace, grant.access) for grant in policy.grants}

    def refusal(self, name="me", **selected):
        with pytest.raises(Refusal) as caught:
            self.resolve(name, **selected)
        return self.short(str(caught.value))

    def warnings(self, name="me", **selected):
        return [self.short(warning) for warning in self.resolve(name, **selected).warnings]

    def short(self, text):
        return text.replace(f"{self.home.identities}/", "").replace(f"{self.root}/bags/", "")

    def edit(self, edit, name="me"):
        return changes.edit_identity(self.library, EditIdentity(name, edit))


@pytest.fixture
def catalog(tmp_path):
    return Catalog(tmp_path)
