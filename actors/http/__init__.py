"""`http.api`: Barry over HTTP, on loopback."""
