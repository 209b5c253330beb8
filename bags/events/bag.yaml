name: events
description: Records what happened in a session, and says how to tell the user
tools: tools.py
stores:
  default: {scope: identity, migrations: migrations}
