"""`schedules.scheduler`: fires every schedule."""
