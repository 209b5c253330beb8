"""Helpers for the operating system that know nothing of policies: bash, git, files and processes."""
