"""The variables that point programs in a sandbox at the proxy, and give git its settings."""

from collections.abc import Mapping, Sequence

_PROXIES = ("http_proxy", "https_proxy", "all_proxy")
PROXY_VARIABLES = tuple(spelling for name in (*_PROXIES, "no_proxy") for spelling in (name, name.upper()))


def through_proxy(port: int) -> dict[str, str]:
    """Loopback is proxied too, since the sandbox's is not the host's. The proxy tells the two apart."""
    url = f"http://127.0.0.1:{port}"
    proxies = {name: url if name.lower() in _PROXIES else "" for name in PROXY_VARIABLES}
    return proxies | {"NODE_USE_ENV_PROXY": "1"}


def proxy_user(tool: int | None = None) -> str:
    """`tool` is an index into `ProxySettings.tools_proxies`."""
    return "barry" if tool is None else f"barry-{tool}"


def proxy_url(port: int, password: str, tool: int | None = None) -> str:
    """Given a name and no password, git would ask for one."""
    return f"http://{proxy_user(tool)}:{password or 'none'}@127.0.0.1:{port}"


def through_shared_proxy(port: int, password: str, *, with_loopback: bool) -> dict[str, str]:
    """For a session on the host's network. Its proxy applies the user's own `no_proxy`."""
    url, exempt = proxy_url(port, password), "" if with_loopback else "localhost,127.0.0.1,::1"
    values = {"http_proxy": url, "https_proxy": url, "all_proxy": "", "no_proxy": exempt}
    return {name: values[name.lower()] for name in PROXY_VARIABLES} | {"NODE_USE_ENV_PROXY": "1"}


def without_proxy_for_loopback(environment: Mapping[str, str]) -> dict[str, str]:
    """A harness sends even loopback traffic to the user's proxy, if there is one."""
    if not any(environment.get(name) for name in PROXY_VARIABLES):
        return {}
    exempt = ",".join(filter(None, (environment.get("no_proxy") or environment.get("NO_PROXY"), "127.0.0.1")))
    return {"no_proxy": exempt, "NO_PROXY": exempt}


def with_git_settings(environment: Mapping[str, str], settings: Sequence[tuple[str, str]]) -> dict[str, str]:
    """Adds settings after any that the environment already gives git."""
    count = environment.get("GIT_CONFIG_COUNT", "")
    first, added = int(count) if count.isdecimal() else 0, dict[str, str]()
    for index, (key, value) in enumerate(settings, first):
        added |= {
            f"GIT_CONFIG_KEY_{index}": key,
            f"GIT_CONFIG_VALUE_{index}": value,
            "GIT_CONFIG_COUNT": str(index + 1),
        }
    return added


def for_own_build_daemons(environment: Mapping[str, str], folder: str) -> dict[str, str]:
    """Gradle hands each build to any daemon in its registry, which could be on the other side of the sandbox."""
    option = f"-Dorg.gradle.daemon.registry.base={folder}/gradle"
    return {"GRADLE_OPTS": f"{environment.get('GRADLE_OPTS', '')} {option}".lstrip()}


def for_temporary_files(folder: str) -> dict[str, str]:
    """zsh ignores TMPDIR, and so does Claude Code on macOS."""
    return {"TMPDIR": folder, "CLAUDE_CODE_TMPDIR": folder, "TMPPREFIX": f"{folder}/zsh"}
