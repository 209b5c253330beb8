"""The owner's own changes: the repository that an answer is for, and each change's record in the audit."""

import os
import time
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from barry.home import Home
from barry.protocol.audit import Record
from barry.stores.spool import SpoolWriter
from barry.system.repositories import main_checkout


def repository_of(workspace: str) -> str:
    """The main checkout, or the folder itself if it is in no repository."""
    return os.path.realpath(main_checkout(Path(workspace)) or workspace)


def audit_changes(home: Home, workspace: str, command: str, reasons: Mapping[str, str], identity: str = "") -> None:
    """`reasons` are by subject. Call this before the change is saved, so that none goes unrecorded."""
    if not reasons:
        return
    with closing(SpoolWriter(home.spool, "owner")) as spool:
        for subject, reason in reasons.items():
            spool.append(
                Record(time.time(), "", workspace, "owner", command, subject, "allow", reason, [], None, identity)
            )
