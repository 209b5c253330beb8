"""Linked workers: what the hub and a worker share, and the worker itself."""
