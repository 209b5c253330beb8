name: files
description: Read, write, edit and search files
tools: tools.py
host: session
