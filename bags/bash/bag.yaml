name: bash
description: Run shell commands
tools: tools.py
host: session
timeout: 1800

bounds:
  no-bash:
    description: This session has no shell. Use the file tools
    bound:
      deniedTools: [Bash]

traits:
  no-bash:
    description: Takes the shell away, the harness's own as well as Barry's
    bounds: [no-bash]
