"""Judges a `Call` under a `Policy`. Start at `decide.py`. `barry.catalog` resolves the policy."""
