"""The three enforcement points: the gate, the MCP server and the egress proxy.

Each turns what it sees into a `Call`, and passes that to `GuardedSession.authorize` in `session.py`.
"""
