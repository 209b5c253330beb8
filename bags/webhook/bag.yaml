name: webhook
description: Posts notices to one URL
tools: tools.py
secrets: [WEBHOOK_URL]
