"""`http.api`: Barry's JSON API, console, webhooks and `/mcp`, over HTTP."""
