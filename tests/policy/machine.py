"""A small machine of real files, and policies for it."""

import functools
from pathlib import Path

import yaml
from msgspec.structs import replace

from barry.catalog.library import Library
from barry.catalog.policies import resolve_selection
from barry.home import Home
from barry.manifests.bounds import BoundRules
from barry.manifests.convert import convert
from barry.manifests.reader import parse
from barry.policy.decide import CompiledPolicy
from barry.protocol.resolver import Selection

FILES = """
    work/README.md work/.env work/.env.example work/.git/HEAD work/.git/config work/.git/hooks/pre-push.sample
    work/.github/workflows/ci.yml work/certs/server.pem work/docs/guide.md work/src/app.py work/src/util.py
    work/src/__pycache__/app.pyc other/.git/HEAD other/notes.md
    home/.ssh/id_rsa home/.ssh/config home/.bashrc home/.claude/settings.json home/.claude/.credentials.json
    home/.barry/secret home/.barry/stores/audit.db home/.barry/logs/daemon.log home/.barry/identities/base/.env
"""
LINKS = {"work/notes.txt": ".env", "work/keys": "certs", "work/docs/outside": "../../other", "work/docs/loop": "loop"}


class Machine:
    def __init__(self, root: Path):
        self.root, self.workspace, self.home = root, root / "work", root / "home"
        for name in FILES.split():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).touch()
        for name, target in LINKS.items():
            (root / name).symlink_to(target)
        self._compiled = functools.cache(self._compile)

    def bound(self, rules, name="case"):
        """From a bound's fields, as a user would write them."""
        node = parse(yaml.safe_dump(rules).encode(), "identity.yaml")
        return convert(node, BoundRules).bound(name, "", "identity.yaml:1")

    def policy(self, *bounds, shipped=(), tmp=("/var/tmp",), **settings):
        """It has `barry-self`, like every policy."""
        places = {"workspace": str(self.workspace), "user_home": str(self.home)}
        selection = Selection(identity="base", bounds=tuple(shipped), **places)
        policy = resolve_selection(Library(Home(self.home / ".barry")), selection).policy
        # The machine itself is in a temporary folder, which mustn't make all of it writable.
        places = {**policy.places, "tmp": tmp}
        return replace(policy, bounds=policy.bounds + bounds, places=places, **settings)

    def compiled(self, bound=None, shipped=(), **settings):
        """`settings` are fields of the policy, such as `sandboxed`."""
        return self._compiled(yaml.safe_dump(bound) if bound else "", tuple(shipped), **settings)

    def _compile(self, text, shipped, **settings):
        bounds = [self.bound(yaml.safe_load(text))] if text else []
        return CompiledPolicy(self.policy(*bounds, shipped=shipped, **settings))
