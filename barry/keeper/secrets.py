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

from barry.keeper.harness_variables import HarnessVariables
from barry.keeper.tools_proxies import ToolsProxy, find_tools_proxies, through_barrys_proxy
from barry.policy.hosts import parse_rule
from barry.policy.requests import hosts_with_request_rules
from barry.policy.secrets.formats import format_of, secrets_in_file, variables_in_npmrc
from barry.policy.secrets.git_settings import GIT, secrets_in_git_setting
from barry.policy.secrets.recognition import IN_A_COMMENT, Found, is_loopback, secrets_in_value
from barry.protocol.keeper import ProxySettings, Swap
from barry.protocol.policy import Policy
from barry.sandbox import certificates, variables
from barry.sandbox.git.credentials import Credential, Helpers
from barry.sandbox.git.user_settings import GitSettings
from barry.sandbox.variables import PROXY_VARIABLES
from barry.secrets.stand_ins import StandIns
from barry.secrets.swapping import PLAIN

_GH = "gh"
_USUAL_FILES = "~/.npmrc ~/.config/gh/hosts.yml ~/.netrc ~/.git-credentials ~/.aws/credentials .env .env.local".split()
_GH_SECONDS = 10


class SessionSecrets:
    def __init__(self, policy: Policy, user_environment: Mapping[str, str], folder: Path) -> None:
        self._policy, self._user_environment, self._folder = policy, user_environment, folder
        self.stand_ins = StandIns(policy)
        self.is_on = policy.gives_stand_ins
        self.proxy = ProxySettings()
        self.notices: list[str] = []
        self.replaced_variables: list[str] = []
        self.for_harness_shell: dict[str, str] = {}
        """The variables that the harness's own settings give its shell, with stand-ins."""
        self.own_proxies = {name: user_environment[name] for name in PROXY_VARIABLES if name in user_environment}
        """The user's proxy, through which Barry's goes on."""
        self._tools_proxies: list[ToolsProxy] = []
        self._git_hosts: list[str] = []

    def in_variables(self, environment: Mapping[str, str], declared: Collection[str]) -> dict[str, str]:
        npmrc = self._text_of("~/.npmrc") if self.is_on and "npm" in self._policy.logins else ""
        given = self.stand_ins.in_variables(environment, declared, dict(variables_in_npmrc(npmrc)))
        self.replaced_variables = [name for name in given if given[name] != environment[name]]
        if self.is_on and not self._policy.sandboxed:
            # Without a sandbox a script can read these, so their secrets are at least masked in what it prints.
            self._note_files(_USUAL_FILES)
        return given | (self._gh_token_from_keychain(environment) if self.is_on and self._policy.sandboxed else {})

    def in_harness_settings(self, variables: HarnessVariables) -> None:
        self.for_harness_shell = self.stand_ins.in_variables(variables.for_shell, (), {})
        for name, value in variables.others if self.is_on else ():
            for part in secrets_in_value(name, value) if name not in variables.for_shell else ():
                self.stand_ins.note_for_masking(name, value[part.start : part.end].removeprefix("Bearer "))

    def connect_proxy(
        self, stack: ExitStack, git_settings: GitSettings, helpers: Helpers | None, *, has_own_network: bool
    ) -> tuple[dict[str, str], list[socket.socket]]:
        """The variables that lead to the proxy, and its listener if the session has none yet."""
        for setting in git_settings.starting_with("") if self.is_on else ():  # not each has a stand-in
            for secret in secrets_in_git_setting(setting.key, setting.value):
                self.stand_ins.note_for_masking(GIT, secret)
        self._git_hosts = self._hosts_of_git(git_settings, helpers) if helpers and self.is_on else []
        hosts = [*(host for swap in self.stand_ins.swaps for host in swap.hosts), *self._git_hosts]
        hosts += [host for listed in self._policy.secret_hosts.values() for host in listed if self._policy.sandboxed]
        hosts += hosts_with_request_rules(self._policy) if has_own_network else []
        opened = [host for host in dict.fromkeys(it.removeprefix(PLAIN) for it in hosts) if _is_a_host(host)]
        proxies = self._proxy_urls()
        self._tools_proxies = find_tools_proxies(
            self._user_environment, self._text_of, git_settings, has_own_network=has_own_network
        )
        onward = tuple(it.url for it in self._tools_proxies)
        self.proxy = ProxySettings(tools_proxies=onward)
        # No stand-in can be swapped on the way to a proxy, so Barry's own logs in there.
        has_password = self.is_on and any("@" in url for url in (*proxies, *onward))
        if not (opened or self._policy.is_rehearsal or has_password):
            return {}, []
        if not has_own_network and any("://" in url and not url.startswith("http://") for url in proxies):
            self.notices.append("no stand-in can be swapped, since Barry can go on only through an http:// proxy")
            return {}, []
        from barry.secrets.authority import make_authority  # its library is slow to import

        authority = make_authority(self._folder.name, None if self._policy.is_rehearsal else opened)
        trusted = certificates.trusted_by(self._user_environment, git_settings)
        added = certificates.variables_for(trusted, authority.certificate, self._folder)
        certificates.add_to_system_bundle(authority.certificate, self._folder)
        password = "" if has_own_network else secrets.token_hex(16)
        self.proxy = ProxySettings(tuple(opened), authority, tuple({*trusted.values()}), password, onward)
        if has_own_network:
            return added, []
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN))
        port, has_loopback = listener.getsockname()[1], any(map(is_loopback, opened))
        return added | variables.through_shared_proxy(port, password, with_loopback=has_loopback), [listener]

    def lead_tools_to_proxy(self, port: int, environment: Mapping[str, str]) -> dict[str, str]:
        return through_barrys_proxy(self._tools_proxies, port, self.proxy.password, environment)

    def credential_for_the_session(self, credential: Credential) -> Credential | None:
        """What git inside gets of a helper's answer. None if no stand-in could work at that host."""
        host, is_plain = credential.get("host", ""), credential.get("protocol") == "http"
        if not self.is_on or is_loopback(host):
            return credential
        is_opened = {host, host.partition(":")[0]} & set(self.proxy.opened_hosts)
        is_allowed = GIT in self._policy.logins or host in self._git_hosts
        if not (GIT in self._policy.revealed or (is_allowed and is_opened)):
            return None
        given, hosts = dict(credential), (PLAIN * is_plain + host,)
        for key in ("username", "password"):
            if (value := credential.get(key)) and (key == "password" or secrets_in_value(key, value)):
                found = [Found(0, len(value), GIT, hosts)]
                given[key] = self.stand_ins.in_text(value, found, may_be_used=True, login=GIT, is_escaped=False)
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

    def _hosts_of_git(self, settings: GitSettings, helpers: Helpers) -> list[str]:
        """Git asks a helper only after it has connected, so these hosts must be opened from the start."""
        hosts = list(self._policy.secret_hosts.get(GIT, ()))
        if GIT in self._policy.logins:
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
