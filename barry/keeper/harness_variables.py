"""Where a harness's own process and its own settings have other variables than the rest of its session."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from barry.harnesses.adapter import Adapter
from barry.importing.configurations import ServerConfig
from barry.importing.switches import configured_servers
from barry.keeper.tools_proxies import TOOLS_VARIABLE
from barry.policy.secrets.recognition import is_loopback
from barry.protocol.policy import Policy
from barry.protocol.sessions import Launch
from barry.sandbox.certificates import CERTIFICATE_VARIABLES
from barry.sandbox.variables import PROXY_VARIABLES


class HarnessVariables(NamedTuple):
    """What is in a harness's own settings."""

    network: Mapping[str, str] = {}
    """The user's proxy and certificates, which Barry's proxy must use too. A repository can't choose them."""
    for_shell: Mapping[str, str] = {}
    others: tuple[tuple[str, str], ...] = ()
    """Those that no shell gets, such as an MCP server's, though the agent may read them in a file."""


def read_harness_variables(
    adapter: Adapter, launch: Launch, policy: Policy, environment: Mapping[str, str]
) -> HarnessVariables:
    users, repositorys = adapter.settings_variables(policy, environment)
    general = (*PROXY_VARIABLES, *CERTIFICATE_VARIABLES)
    network = {name: value for name, value in users.items() if name in general or TOOLS_VARIABLE.fullmatch(name)}
    loaded = {**users, **repositorys} if policy.trust.is_given or launch.mode == "guest" else users
    servers = configured_servers(launch.harness, Path(policy.workspace), lambda _: None)
    tables = [users, repositorys]
    tables += (it.variables() | it.all_headers() for _, it, _ in servers if isinstance(it, ServerConfig))
    return HarnessVariables(
        network,
        {name: value for name, value in loaded.items() if name not in network},
        tuple(item for table in tables for item in table.items() if "${" not in item[1]),
    )


def variables_for_harness(
    real: Mapping[str, str], own_keys: Collection[str], model_urls: Collection[str], session: Mapping[str, str]
) -> dict[str, str]:
    """What the harness's own process has in place of the session's variables.

    It keeps its model's keys. It reaches `model_urls` without Barry's proxy if it can, so that a restart of the
    daemon doesn't cut an answer short.
    """
    changed = {name: real[name] for name in own_keys}
    has_proxy = any(real.get(name) for name in PROXY_VARIABLES if name.lower() != "no_proxy")
    hosts = [host for url in model_urls if (host := urlsplit(url).hostname) and (is_loopback(host) or not has_proxy)]
    if hosts:
        changed |= dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(filter(None, (session.get("no_proxy"), *hosts))))
    return changed
