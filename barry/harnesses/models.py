"""Warns about a model id of no known vendor. No id is refused, since new models come faster than releases."""

import re

_FAMILIES = """
    claude opus sonnet haiku gpt o[0-9] codex gemini gemma grok llama mistral codestral devstral deepseek qwen kimi glm
    composer auto
""".split()


def unknown_model_warning(model: str | None) -> str | None:
    name = (model or "").lower().rpartition("/")[2]
    if not model or any(re.search(rf"(^|\.)({family})", name) for family in _FAMILIES):
        return None
    return f"`{model}` is no model of a vendor that Barry knows, so the harness may refuse it"
