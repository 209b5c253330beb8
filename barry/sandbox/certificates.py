"""Has a session's programs trust its certificate authority, beside all that they trusted before."""

import os
import re
import shutil
import ssl
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from barry.sandbox.git.user_settings import GitSettings

_REPLACE_THE_ROOTS = "SSL_CERT_FILE CURL_CA_BUNDLE REQUESTS_CA_BUNDLE GIT_SSL_CAINFO CARGO_HTTP_CAINFO".split()
_ADD_TO_THE_ROOTS = ("NODE_EXTRA_CA_CERTS", "DENO_CERT")
_ONLY_IF_SET = ("PIP_CERT", "AWS_CA_BUNDLE", "CODEX_CA_CERTIFICATE", "npm_config_cafile")
CERTIFICATE_VARIABLES = (*_REPLACE_THE_ROOTS, *_ADD_TO_THE_ROOTS, *_ONLY_IF_SET)
_SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")
SYSTEM_BUNDLE_COPY = "system-bundle.crt"
"""In the session's folder."""
_NPM_SETTING = "npm_config_"
_NPM_PATH = re.compile(r"(?m)^[ \t]*+(cafile|globalconfig|prefix)[ \t]*+=(.*)")
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----")


def trusted_by(environment: Mapping[str, str], git_settings: GitSettings) -> dict[str, str]:
    """By variable, the certificates that its readers trust for the user. Each client heeds only one variable."""
    chosen = {name: environment.get(name) for name in CERTIFICATE_VARIABLES}
    if not chosen["GIT_SSL_CAINFO"]:  # the variable would outrank the setting
        chosen["GIT_SSL_CAINFO"] = str(git_settings.users_path("http.sslCAInfo") or "")
    chosen["npm_config_cafile"] = _cafile_of_npm(environment)
    folder = sorted(Path(environment["SSL_CERT_DIR"]).glob("*")) if environment.get("SSL_CERT_DIR") else []
    roots = _certificates_in(system_bundle(), chosen["SSL_CERT_FILE"], *folder)
    trusted = {name: _certificates_in(path) for name, path in chosen.items() if path and name != "SSL_CERT_FILE"}
    added = {name: roots + trusted.get(name, "") for name in _REPLACE_THE_ROOTS}
    return dict.fromkeys(_ADD_TO_THE_ROOTS, "") | trusted | added


def system_bundle() -> str | None:
    return next(filter(os.path.isfile, (*_SYSTEM_BUNDLES, ssl.get_default_verify_paths().openssl_cafile)), None)


def add_to_system_bundle(authority: bytes, folder: Path) -> None:
    """To the sandbox's copy, if there is one, for a client that heeds no variable, such as wget."""
    with suppress(FileNotFoundError), (folder / SYSTEM_BUNDLE_COPY).open("r+b") as copy:
        copy.seek(0, os.SEEK_END)
        copy.write(b"\n" + authority)


def variables_for(trusted: Mapping[str, str], authority: bytes, folder: Path) -> dict[str, str]:
    files = {text: folder / f"trusted-{number}.crt" for number, text in enumerate(dict.fromkeys(trusted.values()))}
    for text, path in files.items():
        path.write_bytes(authority + text.encode())
    return {name: str(files[text]) for name, text in trusted.items()}


def _cafile_of_npm(environment: Mapping[str, str]) -> str | None:
    """With this setting npm trusts nothing else. A repository's is not read, since the proxy would trust it too."""
    node, npm = (
        Path(os.path.realpath(shutil.which(name, path=environment.get("PATH")) or f"/usr/bin/{name}"))
        for name in ("node", "npm")
    )
    variables = {
        name.lower().removeprefix(_NPM_SETTING): value
        for name, value in environment.items()
        if name.lower().startswith(_NPM_SETTING) and value
    }
    # npm's own file is where a distribution says that the global one is /etc/npmrc.
    built_in = _npm_paths_in(npm.parent.parent / "npmrc", environment)
    users = _npm_paths_in(variables.get("userconfig") or Path(environment.get("HOME", "/"), ".npmrc"), environment)
    known = {"prefix": environment.get("PREFIX") or str(node.parent.parent)} | built_in | users | variables
    machines = _npm_paths_in(known.get("globalconfig") or Path(known["prefix"], "etc/npmrc"), environment)
    return (built_in | machines | users | variables).get("cafile")


def _npm_paths_in(npmrc: str | Path, environment: Mapping[str, str]) -> dict[str, str]:
    def expanded(path: str) -> str:
        return re.sub(r"\A~(?=/)|\$\{(\w+)\}", lambda it: environment.get(it[1] or "HOME", it[0]), path)

    with suppress(OSError):
        settings = _NPM_PATH.findall(Path(npmrc).read_text(errors="replace")) if os.path.isfile(npmrc) else []
        return {name: expanded(path.strip().strip("\"'")) for name, path in settings}
    return {}


def _certificates_in(*paths: str | Path | None) -> str:
    """Only those, since a bundle may hold a key too."""
    found: list[str] = []
    for path in filter(os.path.isfile, filter(None, paths)):
        with suppress(OSError):
            found += _CERTIFICATE.findall(Path(path).read_text("ascii", errors="replace"))
    return "".join(f"{certificate}\n" for certificate in dict.fromkeys(found) if certificate.isascii())
