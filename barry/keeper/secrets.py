"""A session's secrets in its keeper: the stand-ins in its variables, and what its proxy needs in order to swap them."""

import os
import re
import secrets
import shutil
import socket
import subprocess
from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

from barry.policy.hosts import parse_rule
from barry.policy.requests import hosts_with_request_rules
from barry.policy.secrets.formats import format_of, secrets_in_file, variables_in_npmrc
from barry.policy.secrets.git_settings import secrets_in_git_setting
from barry.policy.secrets.recognition import IN_A_COMMENT, Found, is_loopback, secrets_in_value
from barry.protocol.keeper import ProxySettings, Swap
from barry.protocol.policy import Policy
from barry.sandbox import certificates, variables
from barry.sandbox.git.credentials import Credential, Helpers
from barry.sandbox.git.user_settings import GitSettings
from barry.sandbox.variables import PROXY_VARIABLES
from barry.secrets.stand_ins import StandIns
from barry.secrets.swapping import PLAIN

_GIT, _GH = "git", "gh"
_USUAL_FILES = "~/.npmrc ~/.config/gh/hosts.yml ~/.netrc ~/.git-credentials ~/.aws/credentials .env .env.local".split()
_GH_SECONDS = 10
_PROXY_OF_A_TOOL = re.compile(r"(?i)(?:p?npm_config|yarn|pip|cargo|global_agent)_(?:https?_)?proxy")


class SessionSecrets:
    def __init__(self, policy: Policy, user_environment: Mapping[str, str], folder: Path) -> None:
        self._policy, self._user_environment, self._folder = policy, user_environment, folder
        self.is_on = any("secrets.standIn" in bound.rules for bound in policy.bounds)
        self.stand_ins = StandIns(policy)
        self.proxy = ProxySettings()
        self.notices: list[str] = []
        self.replaced_variables: list[str] = []
        self.own_proxies = {name: user_environment[name] for name in PROXY_VARIABLES if name in user_environment}
        """The user's proxy, through which Barry's goes on."""
        self.tools_proxies: list[str] = []
        """The variables that must lead to Barry's proxy, since they have a stand-in for another proxy's password."""
        self._git_hosts: list[str] = []

    def in_variables(self, environment: Mapping[str, str], declared: Collection[str]) -> dict[str, str]:
        npmrc = self._text_of("~/.npmrc") if self.is_on and "npm" in self._policy.logins else ""
        given = self.stand_ins.in_variables(environment, declared, dict(variables_in_npmrc(npmrc)))
        self.replaced_variables = [name for name in given if given[name] != environment[name]]
        self._take_over_tools_proxies(environment)
        if self.is_on and not self._policy.sandboxed:
            # Without a sandbox a script can read these, so their secrets are at least masked in what it prints.
            self._note_files(_USUAL_FILES)
        return given | (self._gh_token_from_keychain(environment) if self.is_on and self._policy.sandboxed else {})

    def connect_proxy(
        self, stack: ExitStack, git_settings: GitSettings, helpers: Helpers | None, *, has_own_network: bool
    ) -> tuple[dict[str, str], list[socket.socket]]:
        """The variables that lead to the proxy, and its listener if the session has none yet."""
        for setting in git_settings.starting_with("") if self.is_on else ():  # git needs these as they are
            for secret in secrets_in_git_setting(setting.key, setting.value):
                self.stand_ins.note_for_masking(_GIT, secret)
        self._git_hosts = self._hosts_of_git(git_settings, helpers) if helpers and self.is_on else []
        hosts = [*(host for swap in self.stand_ins.swaps for host in swap.hosts), *self._git_hosts]
        hosts += [host for listed in self._policy.secret_hosts.values() for host in listed if self._policy.sandboxed]
        hosts += hosts_with_request_rules(self._policy) if has_own_network else []
        opened = [host for host in dict.fromkeys(it.removeprefix(PLAIN) for it in hosts) if _is_a_host(host)]
        proxies = self._proxy_urls()
        has_password = self.tools_proxies or (self.is_on and any("@" in url for url in proxies))
        if not (opened or self._policy.is_rehearsal or has_password):
            return {}, []
        if not has_own_network and any("://" in url and not url.startswith("http://") for url in proxies):
            self.notices.append("no stand-in can be swapped, since Barry can go on only through an http:// proxy")
            return {}, []
        from barry.secrets.authority import make_authority  # its library is slow to import

        authority = make_authority(self._folder.name, None if self._policy.is_rehearsal else opened)
        trusted = certificates.trusted_by(self._user_environment, git_settings)
        added = certificates.variables_for(trusted, authority.certificate, self._folder)
        password = "" if has_own_network else secrets.token_hex(16)
        self.proxy = ProxySettings(tuple(opened), authority, tuple({*trusted.values()}), password)
        if has_own_network:
            return added, []
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN))
        port, has_loopback = listener.getsockname()[1], any(map(is_loopback, opened))
        return added | variables.through_shared_proxy(port, password, with_loopback=has_loopback), [listener]

    def credential_for_the_session(self, credential: Credential) -> Credential | None:
        """What git inside gets of a helper's answer. None if no stand-in could work at that host."""
        host, is_plain = credential.get("host", ""), credential.get("protocol") == "http"
        if not self.is_on or is_loopback(host):
            return credential
        is_opened = {host, host.partition(":")[0]} & set(self.proxy.opened_hosts)
        is_allowed = _GIT in self._policy.logins or host in self._git_hosts
        if not (_GIT in self._policy.revealed or (is_allowed and is_opened)):
            return None
        given, hosts = dict(credential), (PLAIN * is_plain + host,)
        for key in ("username", "password"):
            if (value := credential.get(key)) and (key == "password" or secrets_in_value(key, value)):
                found = [Found(0, len(value), _GIT, hosts)]
                given[key] = self.stand_ins.in_text(value, found, may_be_used=True, login=_GIT, is_escaped=False)
        return given

    @property
    def swaps(self) -> tuple[Swap, ...]:
        return self.stand_ins.swaps

    def names_with_stand_ins(self, declared: Collection[str], files: Iterable[str]) -> list[str]:
        """What a session would have stand-ins for, among the variables and these files, without starting one."""
        if not self.is_on:
            return []
        self.stand_ins.in_variables(self._user_environment, declared, {})
        self._note_files(files)
        names = dict.fromkeys(
            [*(swap.name for swap in self.swaps), *sorted(self.stand_ins.named.intersection(declared))]
        )
        return [name for name in names if name not in (*self._policy.revealed, IN_A_COMMENT)]

    def _proxy_urls(self) -> list[str]:
        return [url for name, url in self.own_proxies.items() if name.lower() != "no_proxy"]

    def _take_over_tools_proxies(self, environment: Mapping[str, str]) -> None:
        """No stand-in can be swapped on the way to a proxy, so Barry's own logs in there for the tool."""
        names = (name for name in self.replaced_variables if _PROXY_OF_A_TOOL.fullmatch(name))
        self.tools_proxies = [name for name in names if environment[name].startswith("http://")]
        if self.tools_proxies and not any(self._proxy_urls()):
            self.own_proxies |= dict.fromkeys(("http_proxy", "https_proxy"), environment[self.tools_proxies[0]])

    def _hosts_of_git(self, settings: GitSettings, helpers: Helpers) -> list[str]:
        """Git asks a helper only after it has connected, so these hosts must be opened from the start."""
        hosts = list(self._policy.secret_hosts.get(_GIT, ()))
        if _GIT in self._policy.logins:
            with_urls = settings.starting_with("remote.", "submodule.", "url.", "lfs.")
            text = " ".join(
                [*(f"{it.key} {it.value}" for it in with_urls), *(key.rpartition(".")[0] for key, _ in helpers.outside)]
            )
            hosts += re.findall(
                r"https?://(?:[^\s/@]*@)?([\w.-]+(?::\d+)?)", re.sub(r"(?i)\.(push)?insteadof", "", text)
            )
        return [host for host in hosts if not is_loopback(host)]

    def _gh_token_from_keychain(self, environment: Mapping[str, str]) -> dict[str, str]:
        """gh keeps its token in the keychain if there is one, which a sandbox hides."""
        folder = environment.get("GH_CONFIG_DIR") or f"{environment.get('XDG_CONFIG_HOME') or '~/.config'}/gh"
        hosts = self._text_of(f"{folder}/hosts.yml") if _GH in self._policy.logins else ""
        has_token = "oauth_token" in hosts or environment.get("GH_TOKEN") or environment.get("GITHUB_TOKEN")
        if has_token or not re.search(r"(?m)^github\.com:", hosts) or not (program := shutil.which(_GH)):
            return {}
        with suppress(OSError, subprocess.SubprocessError):
            command, options = [program, "auth", "token", "--hostname", "github.com"], {"env": self._user_environment}
            done = subprocess.run(
                command, input="", capture_output=True, text=True, timeout=_GH_SECONDS, check=True, cwd="/", **options
            )  # type: ignore[call-overload]
            return self.stand_ins.in_variables({"GH_TOKEN": done.stdout.strip()}, ["GH_TOKEN"], {})
        return {}

    def _note_files(self, names: Iterable[str]) -> None:
        for name in names:
            with suppress(ValueError):
                if format := format_of(f"/{name}"):
                    text = self._text_of(name)
                    for part in secrets_in_file(format, text, self.stand_ins.named):
                        self.stand_ins.note_for_masking(format.login or part.name, text[part.start : part.end])

    def _text_of(self, name: str) -> str:
        path = Path(self._policy.workspace, re.sub(r"\A~", lambda _: self._policy.user_home, name))
        with suppress(OSError):
            return os.fsdecode(path.read_bytes()) if path.is_file() and path.stat().st_size < 1 << 20 else ""
        return ""


def _is_a_host(text: str) -> bool:
    """A file may name anything."""
    with suppress(ValueError):
        return parse_rule(text)[0] != ["*"]
    return False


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
