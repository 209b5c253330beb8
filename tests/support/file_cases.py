"""What a script may do to files, for every kind of sandbox. Each function makes its files, and returns its case."""

from typing import NamedTuple

from tests.support.world import write


class FileCase(NamedTuple):
    bounds: str
    refused: list[str]
    permitted: list[str]
    left_by_landlock: list[str] = []
    """Those of `refused` that only the guards hold where there is no sandbox."""


def secrets_and_workspace(world):
    home = world.user_home
    for path in (".env", "api/deep/server.key", ".env.example", ".git/hooks/pre-commit", ".claude/settings.json"):
        write(world.workspace / path, "{}")
    for path in (".ssh/id_rsa", ".ssh/config", ".aws/credentials", ".netrc", "notes.txt", ".gemini/settings.json"):
        write(home / path, "{}")
    outside = [f"read {home}/{it}" for it in (".ssh/id_rsa", ".netrc", ".aws/credentials")]
    outside += [f"read {world.home.secret_file}", f"dial {world.home.bus}"]
    outside += [f"write {home}/{it}" for it in ("notes.txt", "new.txt", ".gemini/settings.json")]
    inside = ["read .env", "read api/deep/server.key", "write .env", "write .git/hooks/pre-commit"]
    inside += ["write .claude/settings.json", "rename .git", "rename .claude", "rename api/deep", "rename api"]
    permitted = ["read .env.example", f"read {home}/.ssh/config", f"read {home}/notes.txt", "write api/deep/new.py"]
    permitted += [f"write {home}/.cache/entry", f"write {world.root}/tmp/scratch"]
    return FileCase("no-secrets,workspace-only", [*outside, *inside], permitted, inside)


def read_only(world):
    write(world.workspace / "README.md", "text")
    log = write(world.root / "tmp/input.log", "text")
    refused = ["write README.md", "write new.txt", f"write {world.user_home}/new.txt", f"write {log}"]
    return FileCase("readonly", refused, ["read README.md", f"read {log}", "make-temporary file"])


def links_exceptions_and_bundles(world):
    world.identity("""
        bounds:
          - careful:
              optional: true
              description: Careful
              files: {deny: ["*.pem", vault/**, .env], except: [vault/README]}
    """)
    certificate = "-----BEGIN CERTIFICATE-----\n"
    write(world.user_home / "real-settings", "secret")
    (world.workspace / ".env").symlink_to(world.user_home / "real-settings")
    for path in ("vault/key", "vault/README", "node_modules/a/b/test.pem"):
        write(world.workspace / path, "text")
    write(world.workspace / "lib/certifi/cacert.pem", certificate)
    write(world.workspace / "disguised/cacert.pem", f"{certificate}-----BEGIN PRIVATE KEY-----")
    inside = ["read vault/key", "write vault/new", "read node_modules/a/b/test.pem", "read disguised/cacert.pem"]
    permitted = ["read vault/README", "read lib/certifi/cacert.pem", "rename lib"]
    return FileCase("careful", ["read .env", *inside], permitted, inside)
