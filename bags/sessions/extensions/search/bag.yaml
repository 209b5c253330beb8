name: search
description: Finds earlier sessions by what was said in them
tools: tools.py
