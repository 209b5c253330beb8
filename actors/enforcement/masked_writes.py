"""Keeps an agent that has read a masked file from writing the mask over the real value."""

import json
import sys
from collections.abc import Mapping
from typing import Any

from barry.policy.disk import Disk
from barry.policy.findings import quote
from barry.policy.guards import Effects
from barry.secrets.masking import Mask


def objection_to_masked_write(effects: Effects, arguments: Mapping[str, Any], mask: Mask) -> str | None:
    named = [target.paths[-1] for target in effects.files if target.use.access != "read"]
    labels = mask.hidden_by_labels(json.dumps(arguments, default=str)) if named else {}
    for path in named if labels else ():
        text = Disk(sys.maxsize).text(path) or ""
        if label := next((label for form, label in labels.items() if form in text), None):
            return (
                f"{quote(label)} is only how Barry shows a secret that {quote(path)} holds, and writing it could "
                "replace that secret. Edit the file's other lines, and leave that one as it is."
            )
    return None
