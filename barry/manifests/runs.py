"""The keys for unattended work that identities, actions and schedules share."""

from typing import Annotated

from msgspec import Meta

from barry.manifests.convert import Section, matching
from barry.protocol.policy import Limit, WorktreeRecipe

Dollars = Annotated[float, Meta(gt=0, le=10**9)]


class BudgetEntry(Section):
    usd: Dollars | None = None
    """US dollars, at the model's list price."""
    tokens: Annotated[int, Meta(ge=1, le=2**53)] | None = None
    """Input and output together, cached input included."""

    def __post_init__(self) -> None:
        if self.usd is None and self.tokens is None:
            raise ValueError("needs `usd`, `tokens` or both")

    def limit(self) -> Limit:
        return Limit(self.usd, self.tokens)


class WorktreeEntry(Section):
    copy: list[Annotated[str, matching(r"(?!~|.*\.\./)[^\x00\n]+", "a pattern inside the repository")]] = []
    """Untracked files to copy from your checkout, written as in `.gitignore`."""
    setup: Annotated[str, matching(r"[^\x00]*\S[^\x00]*", "a shell command")] | None = None
    """A shell command to run there first, under the same policy."""

    def recipe(self) -> WorktreeRecipe:
        return WorktreeRecipe(tuple(map(str, self.copy)), self.setup and str(self.setup))


def recipe_of(worktree: bool | WorktreeEntry) -> WorktreeRecipe | None:
    """None for no worktree. With `true`, the recipe is empty."""
    return worktree.recipe() if isinstance(worktree, WorktreeEntry) else WorktreeRecipe() if worktree else None
