name: memory
description: Notes that last from one session to the next, for this identity alone
tools: tools.py
stores:
  default: {scope: identity, migrations: migrations}
