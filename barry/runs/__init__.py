"""Actions and their runs: what an action means, how a run goes on, and the keeper that does each task."""
