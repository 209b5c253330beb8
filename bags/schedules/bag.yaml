name: schedules
description: Shows the schedules that run as this identity, and how their slots went
tools: tools.py
