"""`workers.hub`: the linked workers' credentials and route, and the connection to Temporal."""
