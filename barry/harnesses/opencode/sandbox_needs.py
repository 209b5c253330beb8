"""What opencode itself needs of a sandbox."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from string import Template
from typing import NamedTuple

from barry.harnesses.adapter import SandboxNeeds
from barry.harnesses.opencode.settings import OpencodeSettings
from barry.protocol.policy import Policy


class _Provider(NamedTuple):
    hosts: tuple[str, ...]
    keys: tuple[str, ...] = ()
    """The variables that switch it on. General tokens, such as GitHub's, are no sign that it is in use."""


# opencode caches a fuller list, but a session can write to that, and would choose the next one's hosts.
_PROVIDERS = {
    "amazon-bedrock": _Provider(("bedrock-runtime.${AWS_REGION}.amazonaws.com",), ("AWS_BEARER_TOKEN_BEDROCK",)),
    "anthropic": _Provider(("api.anthropic.com",), ("ANTHROPIC_API_KEY",)),
    "azure": _Provider(("${AZURE_RESOURCE_NAME}.openai.azure.com",), ("AZURE_API_KEY",)),
    "cerebras": _Provider(("api.cerebras.ai",), ("CEREBRAS_API_KEY",)),
    "deepseek": _Provider(("api.deepseek.com",), ("DEEPSEEK_API_KEY",)),
    "fireworks-ai": _Provider(("api.fireworks.ai",), ("FIREWORKS_API_KEY",)),
    "github-copilot": _Provider(("api.githubcopilot.com",)),
    "google": _Provider(
        ("generativelanguage.googleapis.com",), ("GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY", "GEMINI_API_KEY")
    ),
    "groq": _Provider(("api.groq.com",), ("GROQ_API_KEY",)),
    "huggingface": _Provider(("router.huggingface.co",)),
    "minimax": _Provider(("api.minimax.io",), ("MINIMAX_API_KEY",)),
    "mistral": _Provider(("api.mistral.ai",), ("MISTRAL_API_KEY",)),
    "moonshotai": _Provider(("api.moonshot.ai",), ("MOONSHOT_API_KEY",)),
    "ollama-cloud": _Provider(("ollama.com",), ("OLLAMA_API_KEY",)),
    "openai": _Provider(("api.openai.com", "auth.openai.com", "chatgpt.com"), ("OPENAI_API_KEY",)),
    "opencode": _Provider(("opencode.ai",), ("OPENCODE_API_KEY",)),
    "opencode-go": _Provider(("opencode.ai",)),
    "openrouter": _Provider(("openrouter.ai",), ("OPENROUTER_API_KEY",)),
    "togetherai": _Provider(("api.together.xyz",), ("TOGETHER_API_KEY",)),
    "vercel": _Provider(("ai-gateway.vercel.sh",), ("AI_GATEWAY_API_KEY",)),
    "xai": _Provider(("api.x.ai", "auth.x.ai"), ("XAI_API_KEY",)),
    "zai": _Provider(("api.z.ai",), ("ZHIPU_API_KEY",)),
    "zai-coding-plan": _Provider(("api.z.ai",)),
}
_WITHOUT_A_LOGIN = "opencode"


def sandbox_needs(policy: Policy, environment: Mapping[str, str], endpoint: str | None) -> SandboxNeeds:
    settings = OpencodeSettings(policy, environment)
    return SandboxNeeds(
        state=tuple(map(str, (settings.data, settings.state, settings.cache))),
        logins=(str(settings.data / "auth.json"), str(settings.data / "mcp-auth.json")),
        urls=(endpoint,) if endpoint else tuple(dict.fromkeys(_model_urls(settings, environment))),
    )


def _model_urls(settings: OpencodeSettings, environment: Mapping[str, str]) -> Iterator[str]:
    """Of each provider that the user has set up. A repository's settings open no host."""
    with suppress(TypeError, AttributeError):  # opencode refuses such settings, and says why
        chosen = settings.read(with_repository=False)
        described = chosen.get("provider", {})
        names = {*described, *settings.load(settings.data / "auth.json")}
        names |= {chosen[key].partition("/")[0] for key in ("model", "small_model") if key in chosen}
        names |= {name for name, provider in _PROVIDERS.items() if any(map(environment.get, provider.keys))}
        names = (names or {_WITHOUT_A_LOGIN}).difference(chosen.get("disabled_providers", ()))
        for name in sorted(names.intersection(chosen.get("enabled_providers", names))):
            own = described.get(name, {})
            if url := own.get("options", {}).get("baseURL") or own.get("api"):
                yield str(url)
            elif name in _PROVIDERS:
                hosts = (Template(host).safe_substitute(environment) for host in _PROVIDERS[name].hosts)
                yield from (f"https://{host}" for host in hosts if re.fullmatch(r"[\w.-]+", host))
