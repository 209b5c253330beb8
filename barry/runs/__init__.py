"""Runs: their plans, the checks on their inputs and outputs, and the keepers that carry out their tasks."""
