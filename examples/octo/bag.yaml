name: octo
description: A toy issue tracker, kept in the workspace's issues.txt
tools: tools.py
