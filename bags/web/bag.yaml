name: web
description: Fetches web pages
tools: tools.py
