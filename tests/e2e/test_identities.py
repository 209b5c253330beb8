"""The commands that make, choose and change identities."""

import re

import pytest
import yaml

from tests.support.world import write


def test_create_scaffolds_a_folder_and_a_command(world):
    world.run("identity", "create", "B. Goode")
    folder = world.home.identities / "b-goode"
    expected = {"name": "b-goode", "displayName": "B. Goode", "inherits": "base"}
    assert yaml.safe_load((folder / "identity.yaml").read_text()) == expected
    assert (folder / ".gitignore").read_text() == ".env\n"
    assert world.json("identity", "show", command=world.bin / "b-goode")["display_name"] == "B. Goode"
    assert "is taken" in world.error("identity", "create", "b-goode")
    assert "belongs to Barry" in world.error("identity", "create", "Barry")


def test_a_shim_never_replaces_or_shadows_a_program(world):
    mine = write(world.bin / "mine", "my script")
    for name in ("mine", "ls"):
        assert "another program" in world.run("identity", "create", name).stderr
    assert "another program" in world.error("--name", "mine", "alias", "add", "cat")
    world.run("identity", "delete", "mine")
    assert [path.name for path in world.bin.iterdir()] == ["mine"]
    assert mine.read_text() == "my script"


def test_aliases(world):
    world.run("identity", "create", "work")
    world.run("--name", "work", "alias", "add", "wk")
    assert world.json("identity", "show", command=world.bin / "wk")["name"] == "work"
    assert world.json("alias", "list") == [{"name": "wk", "identity": "work"}]
    assert "is taken" in world.error("identity", "create", "wk")
    world.run("alias", "remove", "wk", command=world.bin / "work")
    assert not (world.bin / "wk").exists()
    assert world.json("alias", "list") == []


def test_the_order_of_choosing_an_identity(world):
    def chosen(*arguments, **options):
        return world.json(*arguments, "identity", "show", **options)["name"]

    for name in ("used", "marked", "shimmed", "named"):
        world.run("identity", "create", name)
    assert chosen() == "base"
    world.run("use", "used")
    assert chosen() == "used"
    write(world.workspace / ".git/HEAD", "")
    (world.workspace / ".barry").write_bytes(b"\xef\xbb\xbfmarked\r\n\r\n")
    assert chosen(cwd=write(world.workspace / "deep/file", "").parent) == "marked"
    assert chosen(command=world.bin / "shimmed") == "shimmed"
    assert chosen("--name", "named", command=world.bin / "shimmed") == "named"
    assert chosen(cwd=world.user_home) == "used"  # where `.barry` is Barry's home


def test_a_repository_cannot_drop_bounds_until_that_is_confirmed(world):
    world.identity("bounds: [no-secrets]")
    write(world.workspace / ".barry", "base\n")
    assert "drops `no-secrets`" in world.error("policy", "check", "--read", ".env")
    world.run("policy", "check", "--read", ".env", "--yes")
    assert world.verdict("--read", ".env") == "allow"
    write(world.workspace / ".barry", "bse\n")
    assert ".barry:1: there is no identity `bse`. Did you mean `base`?" in world.error("identity", "show")


def test_add_and_delete_leave_the_users_files_alone(world):
    file = write(world.root / "team id/barry.yaml", "name: team\naliases: [tm]\n")
    world.run("identity", "add", file.parent)
    world.run("use", "team")
    assert {path.name for path in world.bin.iterdir()} == {"team", "tm"}
    child = write(world.home.identities / "child/identity.yaml", "inherits: team")
    assert "`child` inherit" in world.error("identity", "delete", "team")
    write(child.with_name(".env"), "KEY=kept")
    world.run("identity", "delete", "child")
    world.run("identity", "delete", "team")
    assert file.exists()
    assert [path.read_text() for path in world.home.root.glob("deleted/child-*/.env")] == ["KEY=kept"]
    assert list(world.bin.iterdir()) == []
    assert [(it["name"], it["selected"]) for it in world.json("identity", "list")] == [("base", True)]


def test_edits_keep_comments_and_a_refused_one_changes_nothing(world):
    path = world.identity("# Mine.\nbounds:\n  - safe-git # always\n")
    world.run("identity", "bound", "set", "readonly")
    world.run("identity", "adapters", "set", "claude", "--model", "opus")
    world.run("identity", "adapters", "set", "codex", "--mode", "guest")
    world.run("identity", "github", "set", "42")
    shown = world.json("identity", "show")
    assert shown["bounds"] == ["barry-self", "readonly", "safe-git"]
    assert shown["adapters"] == {
        "claude-code": {"model": "opus", "default": True},
        "codex": {"mode": "guest", "default": False},
    }
    assert shown["github"] == {"installationId": 42}
    before = path.read_text()
    assert "# Mine.\n" in before
    assert "- safe-git # always\n" in before
    assert "Did you mean `no-secrets`?" in world.error("identity", "bound", "set", "no-secret")
    assert "inherited" in world.error("identity", "bound", "unset", "barry-self")
    assert path.read_text() == before
    world.run("identity", "bound", "unset", "readonly")
    assert world.verdict("--write", "x") == "allow"


def test_the_base_identity_is_extended_in_the_home(world):
    world.identity("")
    world.run("--name", "base", "identity", "bound", "set", "safe-git")
    assert world.verdict("--shell", "git reset --hard") == "deny"
    assert (world.home.identities / "base/identity.yaml").read_text() == "bounds:\n  - safe-git\n"


def test_the_notifier_really_sends(world):
    code = """
        from barry import Context, tool

        @tool(access="write")
        def post(text: str, channel: str, context: Context) -> str:
            "Post a message."
            (context.workspace / channel).write_text(text)
            return "posted"
    """
    world.bag("chat", tools=code)
    world.identity("bags: [chat]")
    assert "has no notifier" in world.error("identity", "notifier", "test")
    world.run("identity", "notifier", "set", "post", "--target", "#builds")
    assert world.run("identity", "notifier", "test").stdout == "posted\n"
    assert "test notice" in (world.workspace / "#builds").read_text()


def test_doctor_fix_rewrites_retired_keys_to_the_same_policy(world):
    retired = """
        # Old, but mine.
        default_coding_agent: claude # the usual
        default_model: opus
        default_model_provider: ollama
        bound:
          # No shell at all.
          deniedTools: [Bash]
    """
    path = world.identity(retired)
    assert "identity.yaml:4: `default_coding_agent` is retired" in world.run("doctor").stdout
    before = world.json("identity", "show")
    assert "is retired" not in world.run("doctor", "--fix").stdout
    after = world.json("identity", "show")
    assert after == before | {"warnings": [], "outdated": False}
    assert after["adapters"] == {"claude-code": {"default": True, "model": "opus", "endpoint": "ollama"}}
    assert world.verdict("--shell", "ls") == "deny"
    for comment in ("# Old, but mine.", "# the usual", "# No shell at all."):
        assert comment in path.read_text()
    assert (world.bin / "me").exists()


def test_a_broken_identity_is_named_and_spoils_no_other(world):
    path = world.identity("")
    path.write_text("inherits: base\nbonds: [readonly]\n")
    problem = f"{path}:2: unknown key `bonds`. Did you mean `bounds`?"
    assert world.error("policy", "check", "--shell", "ls") == f"barry: {problem}\n"
    assert problem in world.run("doctor", status=1).stdout
    assert [identity["problem"] for identity in world.json("identity", "list")] == [None, problem]
    assert world.verdict("--name", "base", "--shell", "ls") == "allow"


@pytest.mark.parametrize(
    ("bounds", "verdicts"), [([], "allow deny deny deny ask"), (["--bound", "ask-push"], "allow allow ask allow allow")]
)
def test_init_selects_an_identity_and_shows_its_verdicts(world, bounds, verdicts):
    for _ in range(2):
        assert [line.partition(":")[0] for line in world.run("init", *bounds).stdout.splitlines()] == verdicts.split()
    assert world.json("identity", "show")["name"] == "personal"


def test_doctor_suggests_the_default_bounds_that_an_older_identity_lacks(world):
    world.run("init", "--bound", "no-secrets,safe-git")
    command = re.search("`barry (--name personal .*)`", world.run("doctor").stdout)[1]
    world.run(*command.split())
    assert {"workspace-only", "ask-irreversible"} <= set(world.json("identity", "show")["bounds"])
    assert "lacks" not in world.run("doctor").stdout


def test_init_chooses_a_harness_that_the_user_has(world):
    for program, harness in (("opencode", "opencode"), ("claude", None)):
        write(world.bin / program, "#!/bin/sh\necho 99.0.0").chmod(0o755)
        world.run("init", "--name", f"has-{program}")
        assert world.json("identity", "show")["harness"] == harness


def test_an_edit_reaches_a_hard_link_to_the_identity(world):
    (twin := world.root / "twin.yaml").hardlink_to(world.identity("bags: []"))
    world.run("pack", "memory")
    assert yaml.safe_load(twin.read_text())["bags"] == ["memory"]
