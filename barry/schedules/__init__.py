"""When schedules fire. The caller says what time it is."""
