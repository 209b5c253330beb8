name: sessions
description: Lists, reads and names this identity's sessions
tools: tools.py

jobs:
  reap:
    version: 1
    description: End the hosted and tracked sessions in which nothing has happened for a day, and remove what is past its retention
    message: {type: sessions.reap}
    input_schema:
      type: object
      properties:
        idle_hours: {type: number, minimum: 0, default: 24}
      additionalProperties: false
  disk-retention:
    version: 1
    description: Prune the worktrees of sessions and runs that have ended. Loose work goes to a branch, and ignored files stay
    message: {type: sessions.prune_worktrees}
    input_schema:
      type: object
      properties:
        older_than_days: {type: number, minimum: 0, default: 0}
        delete_ignored: {type: boolean, default: false}
      additionalProperties: false

schedules:
  reaper:
    description: Ends sessions that were left idle
    action: {job: reap}
    every: 1h
