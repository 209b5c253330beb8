"""`mcp.server`: the tool filter and the call-time guards, between sessions and the bags' processes."""
