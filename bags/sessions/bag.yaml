name: sessions
description: Lists, reads and names this identity's sessions
tools: tools.py
