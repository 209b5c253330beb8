"""`.barry-policy.yaml`: a repository's own bounds. It needs no trust, so it can only take away."""

import re
from collections.abc import Mapping

from msgspec import field

from barry.manifests.bag import DeclaredBound
from barry.manifests.bounds import Name
from barry.manifests.convert import Section
from barry.manifests.reader import ManifestError, origin_of

_PINNED = re.compile(r"@(?:[0-9a-f]{40}|[0-9a-f]{64})(?:#.+)?\Z")


class RepositoryPolicyFile(Section):
    """Bounds for every session in a repository."""

    bounds: dict[Name, DeclaredBound] = {}
    """Written as in a bag."""
    shared: str | list[str] = field(default_factory=list, name="from")
    """Bounds that are shared in git, as `URL@COMMIT` or `URL@COMMIT#SUBFOLDER`."""

    def __post_init__(self) -> None:
        check_takes_away(self.bounds)
        for address in (it for it in self.addresses if not _PINNED.search(it)):
            problem = f"`{address}` is not pinned. Write URL@COMMIT, with the commit's whole id, since a tag can move."
            raise ManifestError(origin_of(address), problem)

    @property
    def addresses(self) -> list[str]:
        return [self.shared] if isinstance(self.shared, str) else self.shared


def check_takes_away(bounds: Mapping[str, DeclaredBound]) -> None:
    for name in (name for name, declared in bounds.items() if declared.bound.sandbox == "off"):
        origin = origin_of(bounds[name].bound.sandbox) or origin_of(name)
        raise ManifestError(origin, "a repository's bound can't have `sandbox: off`.")
