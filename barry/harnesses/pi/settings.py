"""The user's own pi folder, which Barry only reads, and what pi needs of a sandbox."""

import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from barry.harnesses.adapter import Copy, SandboxNeeds
from barry.importing.configurations import json_with_comments, table_at
from barry.policy.patterns import quoted
from barry.protocol.policy import Policy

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
        f"xiaomi-token-plan-{region}": (
            f"XIAOMI_TOKEN_PLAN_{region.upper()}_API_KEY",
            f"token-plan-{region}.xiaomimimo.com",
        )
        for region in ("ams", "cn", "sgp")
    },
    "zai": ("ZAI_API_KEY", "api.z.ai"),
    "zai-coding-cn": ("ZAI_CODING_CN_API_KEY", "open.bigmodel.cn"),
}

KEY_VARIABLES = "|".join(filter(None, ("AWS_.*|AZURE_.*|HF_TOKEN", *(key for key, *_ in _PROVIDERS.values()))))

# Each of these files can name a program, or trust one, that a later session would run.
_SETTINGS_FILES = {
    "settings.json": """
        defaultModel defaultProvider defaultThinkingLevel enabledModels theme hideThinkingBlock lastChangelogVersion
        collapseChangelog quietStartup steeringMode followUpMode doubleEscapeAction compaction terminal images
    """,
    **dict.fromkeys(("models.json", "mcp.json", "trust.json"), ""),
}


class PiSettings:
    def __init__(self, policy: Policy, environment: Mapping[str, str]) -> None:
        self._policy, self._environment = policy, environment
        self.folder = self._locate(environment.get("PI_CODING_AGENT_DIR") or "~/.pi/agent")

    def read(self, name: str | Path) -> dict[str, Any]:
        """Empty if the file is missing or broken, which is for pi to report. pi allows comments."""
        with suppress(OSError, ValueError):
            path = self.folder / name
            text = path.read_text(encoding="utf-8-sig") if path.is_file() else ""
            if isinstance(content := json_with_comments(text), dict):
                return content
        return {}

    def file_with_server(self, name: str) -> Path | None:
        """The user's or the repository's `mcp.json`, if it has a server whose tools would pass for `name`'s."""
        for path in (self.folder / "mcp.json", Path(self._policy.workspace, ".pi/mcp.json")):
            prefixes = (f"{re.sub(r'[^A-Za-z0-9]', '_', it)}__" for it in table_at(self.read(path), "mcpServers"))
            if any(prefix.startswith(f"{name}__") for prefix in prefixes):
                return path
        return None

    def distrusts_workspace(self) -> bool:
        """Whether the user has told pi itself not to trust it, which `barry trust` doesn't overrule."""
        answers, workspace = self.read("trust.json"), Path(self._policy.workspace)
        given = (answers[str(folder)] for folder in (workspace, *workspace.parents) if str(folder) in answers)
        return next(given, self.read("settings.json").get("defaultProjectTrust") != "never") is False

    def conversations(self) -> Path:
        """Where pi saves this workspace's conversations, unless the repository says otherwise."""
        if moved := self._environment.get("PI_CODING_AGENT_SESSION_DIR") or self.read("settings.json").get(
            "sessionDir"
        ):
            return self._locate(str(moved))
        name = re.sub(r"[/\\:]", "-", self._policy.workspace.removeprefix("/"))
        return self.folder / "sessions" / f"--{name}--"

    def _locate(self, path: str) -> Path:
        in_home = path == "~" or path.startswith("~/")
        return Path(self._policy.workspace, self._policy.user_home + path[1:] if in_home else path)


def sandbox_needs(policy: Policy, environment: Mapping[str, str], endpoint: str | None) -> SandboxNeeds:
    settings = PiSettings(policy, environment)
    return SandboxNeeds(
        programs=tuple(_installation(environment.get("PATH"))),
        state=(str(settings.folder), str(settings.conversations())),
        logins=tuple(str(settings.folder / name) for name in ("auth.json", "mcp-auth.json")),
        copied=tuple(Copy(str(settings.folder / name), keys) for name, keys in _SETTINGS_FILES.items()),
        loaded=(f"{quoted(settings.folder)}/{{AGENTS.md,CLAUDE.md,SYSTEM.md,APPEND_SYSTEM.md,skills,prompts}}",),
        urls=(endpoint,) if endpoint else _provider_urls(settings, environment),
    )


def _installation(path: str | None) -> Iterator[str]:
    yield from filter(None, [shutil.which("node", path=path)])
    if program := shutil.which("pi", path=path):
        yield from (str(folder) for folder in Path(program).resolve().parents if folder.name == "node_modules")


def _provider_urls(settings: PiSettings, environment: Mapping[str, str]) -> tuple[str, ...]:
    """The URLs of only the providers that the user has set up, since the agent's shell can reach them too."""
    # A script in the sandbox can write `auth.json`, so that file may only choose among the known hosts.
    configured = {*settings.read("auth.json"), str(settings.read("settings.json").get("defaultProvider"))}
    regions = {
        "aws": environment.get("AWS_REGION") or environment.get("AWS_DEFAULT_REGION") or "us-east-1",
        "google": environment.get("GOOGLE_CLOUD_LOCATION") or "us-central1",
    }
    urls = [
        f"https://{host.format_map(regions)}"
        for id, (key, *hosts) in _PROVIDERS.items()
        if id in configured or any(value and re.fullmatch(key, name) for name, value in environment.items())
        for host in hosts
    ]
    if resource := environment.get("AZURE_OPENAI_RESOURCE_NAME"):
        urls.append(f"https://{resource}.openai.azure.com")
    urls += filter(None, map(environment.get, ("AZURE_OPENAI_BASE_URL", "LLAMA_BASE_URL")))
    return tuple(dict.fromkeys((*urls, *_base_urls(settings.read("models.json")))))


def _base_urls(part: Any) -> Iterator[str]:
    """A provider may have a `baseUrl`, and so may each of its models."""
    if isinstance(part, dict) and isinstance(url := part.get("baseUrl"), str):
        yield url
    for inner in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
        yield from _base_urls(inner)


def key_files(policy: Policy, environment: Mapping[str, str]) -> list[Path]:
    return [PiSettings(policy, environment).folder / name for name in ("models.json", "auth.json", "mcp.json")]
