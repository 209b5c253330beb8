"""Compiles the default bounds once, for an empty project, in the process that forks keepers.

Nothing of that policy is kept. What stays are the caches that depend on a rule's text alone, such as its regex.
"""

import sys
import tempfile
from pathlib import Path

from barry.catalog.library import Library
from barry.catalog.policies import resolve_selection
from barry.harnesses.adapter import SandboxNeeds
from barry.home import Home
from barry.keeper.secrets import SessionSecrets
from barry.policy.decide import CompiledPolicy
from barry.policy.disk import Disk
from barry.protocol.policy import DEFAULT_BOUNDS
from barry.protocol.resolver import Selection
from barry.sandbox.rights import Rights
from barry.sandbox.search import candidates, candidates_in


def compile_default_bounds() -> None:
    with tempfile.TemporaryDirectory(prefix="barry-") as folder:
        selection = Selection(identity="base", bounds=DEFAULT_BOUNDS, workspace=folder, user_home=folder)
        policy = resolve_selection(Library(Home(Path(folder, ".barry"))), selection).policy
        CompiledPolicy(policy)
        Rights(policy, SandboxNeeds(), Disk(sys.maxsize))
        candidates(policy)
        candidates_in([folder], policy)
        SessionSecrets(policy, {}, Path(folder)).in_variables(
            {"API_KEY": "sk-made-up-1234", "URL": "https://a:b@c"}, ()
        )
