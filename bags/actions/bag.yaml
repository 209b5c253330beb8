name: actions
description: Finds and runs the recorded procedures of the packed bags
tools: tools.py
