"""Has git check that a commit was signed with one key."""

import os
import re
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from barry.protocol.messages import Refusal

_SSH_KEY = re.compile(r"(?:ssh|ecdsa|sk)-[\w@.-]+ [A-Za-z0-9+/=]+")
_FINGERPRINT = re.compile(r"(?:0X)?([0-9A-F]{16}|[0-9A-F]{40}|[0-9A-F]{64})")


def read_signer(given: str) -> str:
    """An ssh public key, from its text or its file, or the fingerprint of an OpenPGP key."""
    text = given.strip()
    with suppress(OSError, ValueError):
        text = Path(given).expanduser().read_text("utf-8-sig")
    if key := _SSH_KEY.search(text):
        return key[0]
    if fingerprint := _FINGERPRINT.fullmatch(text.replace(" ", "").upper()):
        return fingerprint[1]
    raise Refusal("--signer takes an ssh public key, its file, or the fingerprint of a key in your gpg keyring.")


def require_signature(clone: Path, commit: str, signer: str, environment: dict[str, str]) -> None:
    is_ssh = bool(_SSH_KEY.fullmatch(signer))
    with tempfile.NamedTemporaryFile("w") as allowed:
        print(f"signer {signer}" * is_ssh, file=allowed, flush=True)
        command = ["git", "-C", str(clone), "-c", f"gpg.ssh.allowedSignersFile={allowed.name}"]
        done = subprocess.run([*command, "verify-commit", "--raw", commit], env=environment, capture_output=True)
    # Git accepts any key in the gpg keyring, so the status must name this one.
    proof = r'\AGood "git" signature for signer ' if is_ssh else rf"(?m)^\[GNUPG:\] VALIDSIG .*{signer}\b"
    if done.returncode or not re.search(proof, os.fsdecode(done.stderr)):
        raise Refusal(f"the commit {commit[:12]} has no valid signature by the key `{signer[:50]}`.")
