"""Everything that runs: the actors, their runtime and the supervision tree."""
