"""`whoami`: who a session in this folder would be."""

import os
import re
from pathlib import Path

import asyncclick as click

from barry.cli.shared import options
from barry.cli.shared.context import call, chosen_identity, selection_for
from barry.cli.shared.output import aligned, show_json_or_text
from barry.harnesses.accounts import account_of, profile_variables
from barry.keeper.identity_variables import identity_variables
from barry.policy.tracked import run_git
from barry.protocol.resolver import HarnessSettings, Resolve


@click.command()
@options.selection
@options.as_json
async def whoami() -> None:
    """Show the identity here and why, with its bounds, its git author and its logins.

    \b
      barry whoami
    """
    chosen = await chosen_identity()
    resolved = await call(Resolve(selection_for(chosen.name)))
    policy, harness = resolved.policy, resolved.harness
    profile = resolved.adapters.get(harness, HarnessSettings()).profile
    environment = os.environ | identity_variables(policy, os.environ) | profile_variables(harness, profile)
    author = re.match(
        r"(.*) <(.*)>", os.fsdecode(run_git(Path(policy.workspace), environment, "var", "GIT_AUTHOR_IDENT") or b"")
    )
    account, bounds = account_of(harness, environment), [bound.name for bound in policy.bounds]
    fields = {
        "identity": chosen.name,
        "why": chosen.why,
        "git": {"name": author and author[1], "email": author and author[2]},
        "bounds": bounds,
        "logins": policy.logins,
        "harness": harness,
        "profile": profile,
        "account": account,
    }
    lines = {
        "identity": f"{chosen.name} ({chosen.why})",
        "bounds": bounds,
        "git author": author[0] if author else "none is set",
        "logins": policy.logins or "none",
        "harness": f"{harness}, with {'its own profile' if profile else 'your usual profile'}",
        "account": account or "none is stored in its files",
    }
    show_json_or_text(fields, aligned(lines))
