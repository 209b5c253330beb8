"""Turns the MCP servers that a user has set up in other harnesses into a bag."""
