"""What can be told from a model's id. No id is refused, since new models come faster than releases."""

import re

_VENDORS = {
    "Anthropic": "claude|opus|sonnet|haiku",
    "OpenAI": r"gpt|o\d|codex",
    "Google": "gemini|gemma",
    "xAI": "grok",
    "Meta": "llama",
    "Mistral": "mistral|codestral|devstral",
    "DeepSeek": "deepseek",
    "Alibaba": "qwen",
    "Moonshot": "kimi",
    "Z.ai": "glm",
    "Cursor": "composer|auto",
}


def warning_about(model: str | None) -> str | None:
    name = (model or "").lower().rpartition("/")[2]
    if not model or any(re.search(rf"(^|\.)({family})", name) for family in _VENDORS.values()):
        return None
    return f"`{model}` is no model of a vendor that Barry knows, so the harness may refuse it"
