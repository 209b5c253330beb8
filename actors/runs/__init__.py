"""`workflows.runtime`: durable runs."""
