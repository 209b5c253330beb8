"""How long a launch spends finding the files to mask, in a repository of 200,000 files."""

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from barry.harnesses.adapter import SandboxNeeds
from barry.protocol.policy import Bound, Policy, Rule
from barry.sandbox.fixed_places import Means
from barry.sandbox.scan import scan_machine
from barry.sandbox.secret_files import SecretFiles
from barry.secrets.stand_ins import StandIns

PATTERNS = ("*.env", ".env[._-]*", ".envrc", "*.{pem,key,p12,pfx}", "id_{rsa,ed25519}", "~/.ssh/*", ".netrc")
SECRETS = (".env", "node_modules/7/3/test.pem", "src/1/1/server.key")
FOLDERS, FILES_IN_EACH, ROUNDS = 20_000, 10, 5


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        workspace = root / "workspace"
        for number in range(FOLDERS):
            folder = workspace / ("node_modules" if number // 10 % 4 else "src") / f"{number // 10}/{number % 10}"
            folder.mkdir(parents=True)
            for file in range(FILES_IN_EACH):
                os.close(os.open(f"{folder}/module-{number}-{file}.js", os.O_CREAT))
        for secret in (workspace / name for name in SECRETS):
            secret.parent.mkdir(parents=True, exist_ok=True)
            secret.touch()
        subprocess.run(["git", "init", "-q", workspace], check=True)
        bound = Bound("secrets", rules={"files.deny": tuple(map(Rule, PATTERNS))})
        policy = Policy(workspace=str(workspace), user_home=str(root / "home"), bounds=(bound,))
        seconds = []
        for _ in range(ROUNDS):
            start = time.perf_counter()
            secret_files = SecretFiles(policy, SandboxNeeds(), StandIns(policy), root, {}, has_mounts=True)
            found = scan_machine(
                policy, SandboxNeeds(), {"PATH": os.defpath}, root, None, secret_files, means=Means(True, False)
            )
            seconds.append(time.perf_counter() - start)
            if found.masked != [str(workspace / name) for name in SECRETS]:
                raise SystemExit(f"the scan found {found.masked}")
    print(f"\nFinding the masks among {FOLDERS * FILES_IN_EACH:,} files: {statistics.median(seconds):.2f} s")


if __name__ == "__main__":
    main()
