"""Finds, reads and edits the identities and bags of one home.

`library.py` reads the files, `policies.py` resolves a selection into a policy, and `changes.py` makes every edit.
"""
