"""Leads a tool that has a proxy setting of its own, which outranks `https_proxy`, through Barry's proxy first.

Without this its stand-ins would never be swapped. Each tool logs in to Barry's proxy under a name of its own, which
tells that proxy where to go on.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from barry.policy.secrets.git_settings import PROXY_KEY
from barry.sandbox import variables
from barry.sandbox.git.user_settings import GitSettings

TOOLS_VARIABLE = re.compile(r"(?i)(?:p?npm_config|yarn|pip|cargo|global_agent)_(?:https?_)?proxy")
_SETTING = re.compile(r"""(?<![^\r\n\ufeff])[ \t]*(?P<key>(?:https-)?proxy)[ \t]*[=:][ \t]*["']?(?P<url>[^\s"']*)""")


class ToolsProxy(NamedTuple):
    name: str
    """A variable, or a key of git's."""
    url: str
    """Empty if git is told to use no proxy."""


def find_tools_proxies(
    environment: Mapping[str, str], text_of: Callable[[str], str], git_settings: GitSettings, *, has_own_network: bool
) -> list[ToolsProxy]:
    """Barry's proxy dials these unjudged. So under a network rule, a repository's settings don't count."""
    in_variables = {name: url for name, url in environment.items() if TOOLS_VARIABLE.fullmatch(name)}
    in_files = {
        name: url
        for name, url in _in_files(environment, text_of, with_project=not has_own_network)
        if name.lower() not in map(str.lower, in_variables)
    }
    in_git = {
        it.key: it.value if "://" in it.value or not it.value else f"http://{it.value}"
        for it in git_settings.starting_with("http.", "remote.")
        if PROXY_KEY.fullmatch(it.key) and not (has_own_network and it.is_the_repositorys)
    }
    found = (in_files | in_variables | in_git).items()
    return [ToolsProxy(name, url) for name, url in found if url.startswith("http://") or (name in in_git and not url)]


def _in_files(
    environment: Mapping[str, str], text_of: Callable[[str], str], *, with_project: bool
) -> Iterator[tuple[str, str]]:
    """Each proxy in the tools' files, by the variable that outranks it. A later file outranks an earlier one."""
    npmrc = environment.get("NPM_CONFIG_USERCONFIG") or environment.get("npm_config_userconfig") or "~/.npmrc"
    pip = ("~/.pip/pip.conf", f"{environment.get('XDG_CONFIG_HOME') or '~/.config'}/pip/pip.conf")
    of_project = text_of(".npmrc").replace("${", "") if with_project else ""  # a variable here is a real one
    for setting in _SETTING.finditer(f"{text_of(npmrc)}\n{of_project}"):
        url = re.sub(r"\$\{(\w+)\}", lambda it: environment.get(it[1], ""), setting["url"])
        yield from ((f"{tool}_config_{setting['key'].replace('-', '_')}", url) for tool in ("npm", "pnpm"))
    for file in filter(None, (*pip, environment.get("PIP_CONFIG_FILE"))):
        yield from (("PIP_PROXY", it["url"]) for it in _SETTING.finditer(text_of(file)) if it["key"] == "proxy")


def through_barrys_proxy(
    proxies: Sequence[ToolsProxy], port: int, password: str, environment: Mapping[str, str]
) -> dict[str, str]:
    """The variables to add to `environment`."""
    urls = {it.name: variables.proxy_url(port, password, tool=index) for index, it in enumerate(proxies)}
    for_git = [(key, url) for key, url in urls.items() if PROXY_KEY.fullmatch(key)]
    # Git would otherwise give its name only when it is asked, which a proxy with no password doesn't do.
    for_git += [("http.proxyAuthMethod", "basic")] if for_git else []
    in_variables = {name: url for name, url in urls.items() if not PROXY_KEY.fullmatch(name)}
    return in_variables | variables.with_git_settings(environment, for_git)
