name: desktop
description: Shows notifications on this machine's desktop
tools: tools.py
