"""The `schedules.scheduler` service, which turns each due slot and GitHub event into a run."""
