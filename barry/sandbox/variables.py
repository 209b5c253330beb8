"""The variables that point programs in a sandbox at the proxy, and give git its settings."""

from collections.abc import Mapping

_PROXIES = ("http_proxy", "https_proxy", "all_proxy")
PROXY_VARIABLES = tuple(spelling for name in (*_PROXIES, "no_proxy") for spelling in (name, name.upper()))


def through_proxy(port: int) -> dict[str, str]:
    """Loopback is proxied too, since the sandbox's is not the host's. The proxy tells the two apart."""
    url = f"http://127.0.0.1:{port}"
    proxies = {name: url if name.lower() in _PROXIES else "" for name in PROXY_VARIABLES}
    return proxies | {"NODE_USE_ENV_PROXY": "1"}


def with_git_setting(environment: Mapping[str, str], key: str, value: str) -> dict[str, str]:
    """Adds one setting after any that the environment already gives git."""
    count = environment.get("GIT_CONFIG_COUNT", "")
    index = int(count) if count.isdecimal() else 0
    return {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value, "GIT_CONFIG_COUNT": str(index + 1)}
