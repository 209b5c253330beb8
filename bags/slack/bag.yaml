name: slack
description: Posts to Slack, as a bot
tools: tools.py
secrets: [SLACK_BOT_TOKEN]
optional_secrets: [SLACK_API_URL]
