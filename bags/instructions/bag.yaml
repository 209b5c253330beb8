name: instructions
description: Finds and reads the standing guidance of an identity and its bags
tools: tools.py
