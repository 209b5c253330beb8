"""Where opencode keeps its files, what the user's settings say, and what it needs of a sandbox."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import reduce
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

from barry.harnesses.adapter import SandboxNeeds
from barry.importing.configurations import json_with_comments
from barry.protocol.messages import Refusal
from barry.protocol.policy import Policy

Json = dict[str, Any]

INLINE = "OPENCODE_CONFIG_CONTENT"
_FILES = ("opencode.json", "opencode.jsonc")
_JOINED = ("plugin", "instructions")


class OpencodeSettings:
    def __init__(self, policy: Policy, environment: Mapping[str, str]) -> None:
        self._environment, self._workspace, self._home = environment, Path(policy.workspace), Path(policy.user_home)
        self.config = self._xdg("CONFIG", ".config")
        self.data = self._xdg("DATA", ".local/share")
        self.state = self._xdg("STATE", ".local/state")
        self.cache = self._xdg("CACHE", ".cache")
        self.folders = [self.config, self._home / ".opencode", *self._path_in("OPENCODE_CONFIG_DIR")]
        """The folders that hold the user's own settings, plugins and tools."""

    def is_on(self, variable: str) -> bool:
        return self._environment.get(variable, "").lower() in ("1", "true")

    def inline(self) -> Json:
        try:
            return dict(json_with_comments(self._environment.get(INLINE, "")))
        except (ValueError, TypeError, RecursionError) as error:
            raise Refusal(f"{INLINE} is not a JSON object ({error}), so Barry can't add to it.") from None

    def read(self, *, with_repository: bool) -> Json:
        """All the settings, merged in opencode's order. Those from an organisation's server are missing."""
        paths = [*(self.config / name for name in ("config.json", *_FILES)), *self._path_in("OPENCODE_CONFIG")]
        paths += self.repository_files() if with_repository else []
        paths += [folder / name for folder in self.folders[1:] for name in _FILES]
        config = reduce(merged, [*map(self.load, paths), self.inline()])
        with suppress(KeyError, ValueError, RecursionError):  # opencode too skips a value that isn't JSON
            config = merged(config, {"permission": json.loads(self._environment["OPENCODE_PERMISSION"])})
        return config

    def repository(self) -> Json:
        """The repository's settings alone. Raises `Refusal`."""
        return reduce(merged, map(self.parse, self.repository_files()), {})

    def repository_files(self) -> list[Path]:
        above = [] if self.is_on("OPENCODE_DISABLE_PROJECT_CONFIG") else list(self._up_to_the_repository())
        folders = [*reversed(above), *(folder / ".opencode" for folder in above)]
        return [
            folder / name
            for folder in folders
            if folder not in self.folders
            for name in _FILES
            if (folder / name).is_file()
        ]

    def load(self, path: Path) -> Json:
        """Empty if the file can't be read, which opencode reports itself if it loads that file."""
        with suppress(Refusal):
            return self.parse(path)
        return {}

    def parse(self, path: Path) -> Json:
        try:
            text = path.read_text(encoding="utf-8-sig") if path.is_file() else ""
            filled = re.sub(r"\{env:([^}]+)\}", lambda match: self._environment.get(match[1], ""), text)
            return dict(json_with_comments(filled))
        except (OSError, ValueError, TypeError, RecursionError) as error:
            raise Refusal(f"{path} can't be read ({error}), so Barry can't hold opencode to its rules.") from None

    def _xdg(self, kind: str, default: str) -> Path:
        return next(iter(self._path_in(f"XDG_{kind}_HOME")), self._home / default) / "opencode"

    def _path_in(self, variable: str) -> list[Path]:
        return [self._workspace / path] if (path := self._environment.get(variable)) else []

    def _up_to_the_repository(self) -> Iterator[Path]:
        for folder in (self._workspace, *self._workspace.parents):
            yield folder
            if (folder / ".git").exists():
                return


def merged(earlier: Json, later: Json) -> Json:
    result = dict(earlier)
    for key, value in later.items():
        match result.get(key), value:
            case dict(old), dict():
                result[key] = merged(old, value)
            case list(old), list() if key in _JOINED:
                result[key] = old + value
            case _:
                result[key] = value
    return result


class _Provider(NamedTuple):
    hosts: tuple[str, ...]
    keys: tuple[str, ...] = ()
    """The variables that switch the provider on. General tokens, such as GitHub's, are no sign that it is in use."""


# opencode caches a fuller list, but a session can write to that cache, and so could choose the next session's hosts.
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
KEY_VARIABLES = "OPENCODE_.*|AWS_.*|AZURE_.*|HF_TOKEN|.*_API_KEY"
"""Its catalogue has a hundred providers, nearly all of whose keys are named so."""


def sandbox_needs(policy: Policy, environment: Mapping[str, str], endpoint: str | None) -> SandboxNeeds:
    settings = OpencodeSettings(policy, environment)
    return SandboxNeeds(
        state=tuple(map(str, (settings.data, settings.state, settings.cache))),
        logins=(str(settings.data / "auth.json"), str(settings.data / "mcp-auth.json")),
        urls=(endpoint,) if endpoint else tuple(dict.fromkeys(_model_urls(settings, environment))),
    )


def _model_urls(settings: OpencodeSettings, environment: Mapping[str, str]) -> Iterator[str]:
    """The URLs of each provider that the user has set up. A repository's settings open no host."""
    with suppress(TypeError, AttributeError):  # opencode refuses such settings, and says why
        config = settings.read(with_repository=False)
        providers = config.get("provider", {})
        names = {*providers, *settings.load(settings.data / "auth.json")}
        names |= {config[key].partition("/")[0] for key in ("model", "small_model") if key in config}
        names |= {name for name, provider in _PROVIDERS.items() if any(map(environment.get, provider.keys))}
        names = (names or {_WITHOUT_A_LOGIN}).difference(config.get("disabled_providers", ()))
        for name in sorted(names.intersection(config.get("enabled_providers", names))):
            provider = providers.get(name, {})
            if url := provider.get("options", {}).get("baseURL") or provider.get("api"):
                yield str(url)
            elif name in _PROVIDERS:
                hosts = (Template(host).safe_substitute(environment) for host in _PROVIDERS[name].hosts)
                yield from (f"https://{host}" for host in hosts if re.fullmatch(r"[\w.-]+", host))


def key_files(policy: Policy, environment: Mapping[str, str]) -> list[Path]:
    return [folder / name for folder in OpencodeSettings(policy, environment).folders for name in _FILES]
