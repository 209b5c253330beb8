"""The hosts of the model providers that the user has set pi up with."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from barry.harnesses.pi.profile import Profile

_QWEN, _QWEN_CN = "token-plan.maas.qwencloudapi.com", "token-plan.maas.qianwenaiapi.com"
_GEMINI, _GOOGLE_LOGIN = "generativelanguage.googleapis.com", "oauth2.googleapis.com"
_COPILOT = tuple(f"api.{plan}.githubcopilot.com" for plan in ("individual", "business", "enterprise"))

# By pi's id: the variables that can hold its key, then the hosts of its models and of its login.
_PROVIDERS: dict[str, tuple[str, ...]] = {
    "amazon-bedrock": ("AWS_BEARER_TOKEN_BEDROCK", "bedrock-runtime.{aws}.amazonaws.com"),
    "ant-ling": ("ANT_LING_API_KEY", "api.ant-ling.com"),
    "anthropic": ("ANTHROPIC_(API_KEY|O?AUTH_TOKEN)", "api.anthropic.com", "platform.claude.com"),
    "baseten": ("BASETEN_API_KEY", "inference.baseten.co"),
    "cerebras": ("CEREBRAS_API_KEY", "api.cerebras.ai"),
    "cloudflare-ai-gateway": ("CLOUDFLARE_GATEWAY_ID", "gateway.ai.cloudflare.com"),
    "cloudflare-workers-ai": ("", "api.cloudflare.com"),
    "deepseek": ("DEEPSEEK_API_KEY", "api.deepseek.com"),
    "fireworks": ("FIREWORKS_API_KEY", "api.fireworks.ai"),
    "github-copilot": ("COPILOT_GITHUB_TOKEN", *_COPILOT, "api.github.com"),
    "google": ("GEMINI_API_KEY", _GEMINI),
    "google-ai-ultra": ("", _GEMINI, _GOOGLE_LOGIN),
    "google-vertex": ("", "aiplatform.googleapis.com", "{google}-aiplatform.googleapis.com", _GOOGLE_LOGIN),
    "groq": ("GROQ_API_KEY", "api.groq.com"),
    "huggingface": ("", "router.huggingface.co"),
    "kimi-coding": ("KIMI_API_KEY", "api.kimi.com", "auth.kimi.com"),
    "meta": ("META_API_KEY", "api.meta.ai", "auth.meta.com"),
    "minimax": ("MINIMAX_API_KEY", "api.minimax.io"),
    "minimax-cn": ("MINIMAX_CN_API_KEY", "api.minimaxi.com"),
    "mistral": ("MISTRAL_API_KEY", "api.mistral.ai"),
    "moonshotai": ("MOONSHOT_API_KEY", "api.moonshot.ai"),
    "moonshotai-cn": ("", "api.moonshot.cn"),
    "nvidia": ("NVIDIA_API_KEY", "integrate.api.nvidia.com"),
    "openai": ("OPENAI_API_KEY", "api.openai.com", "auth.openai.com"),
    "openai-codex": ("", "chatgpt.com", "auth.openai.com"),
    "opencode": ("OPENCODE_API_KEY", "opencode.ai"),
    "opencode-go": ("", "opencode.ai"),
    "openrouter": ("OPENROUTER_API_KEY", "openrouter.ai"),
    "qwen-token-plan": ("QWEN_TOKEN_PLAN_TEAM_API_KEY", _QWEN),
    "qwen-token-plan-cn": ("QWEN_TOKEN_PLAN_TEAM_CN_API_KEY", _QWEN_CN),
    "qwen-token-plan-individual": ("QWEN_TOKEN_PLAN_INDIVIDUAL_API_KEY", _QWEN),
    "qwen-token-plan-individual-cn": ("QWEN_TOKEN_PLAN_INDIVIDUAL_CN_API_KEY", _QWEN_CN),
    "radius": ("", "radius.pi.dev"),
    "together": ("TOGETHER_API_KEY", "api.together.ai"),
    "vercel-ai-gateway": ("AI_GATEWAY_API_KEY", "ai-gateway.vercel.sh"),
    "xai": ("XAI_API_KEY", "api.x.ai", "auth.x.ai"),
    "xiaomi": ("XIAOMI_API_KEY", "api.xiaomimimo.com"),
    **{
        f"xiaomi-token-plan-{place}": (
            f"XIAOMI_TOKEN_PLAN_{place.upper()}_API_KEY",
            f"token-plan-{place}.xiaomimimo.com",
        )
        for place in ("ams", "cn", "sgp")
    },
    "zai": ("ZAI_API_KEY", "api.z.ai"),
    "zai-coding-cn": ("ZAI_CODING_CN_API_KEY", "open.bigmodel.cn"),
}


def provider_urls(profile: Profile, environment: Mapping[str, str]) -> tuple[str, ...]:
    """Of those alone, since the agent's shell can reach these hosts too."""
    # A script in the sandbox can write this file, so it may choose among the known hosts but never name another.
    chosen = {*profile.read("auth.json"), str(profile.read("settings.json").get("defaultProvider"))}
    regions = {
        "aws": environment.get("AWS_REGION") or environment.get("AWS_DEFAULT_REGION") or "us-east-1",
        "google": environment.get("GOOGLE_CLOUD_LOCATION") or "us-central1",
    }
    urls = [
        f"https://{host.format_map(regions)}"
        for id, (key, *hosts) in _PROVIDERS.items()
        if id in chosen or any(value and re.fullmatch(key, name) for name, value in environment.items())
        for host in hosts
    ]
    if resource := environment.get("AZURE_OPENAI_RESOURCE_NAME"):
        urls.append(f"https://{resource}.openai.azure.com")
    urls += filter(None, map(environment.get, ("AZURE_OPENAI_BASE_URL", "LLAMA_BASE_URL")))
    return tuple(dict.fromkeys((*urls, *_base_urls(profile.read("models.json")))))


def _base_urls(part: Any) -> Iterator[str]:
    """A provider may have one, and so may each of its models."""
    if isinstance(part, dict) and isinstance(url := part.get("baseUrl"), str):
        yield url
    for inner in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
        yield from _base_urls(inner)
