"""A bag's tools: how they are written, hosted, and offered to a session."""
