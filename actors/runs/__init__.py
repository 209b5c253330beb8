"""The `workflows.runtime` service, which queues runs and drives each to its end, across restarts."""
