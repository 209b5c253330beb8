"""Runs a real harness against a scripted model, to see whether the policy really holds."""
