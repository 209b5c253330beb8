"""`amend:` makes exceptions to a shipped bound, and to no bound that someone else has set."""

DEV = "amend: {no-secrets: {files: {except: [certs/dev.pem]}}}"


def test_an_exception_lifts_only_what_it_names_and_children_inherit_it(world):
    amendments = """
        amend:
          no-secrets: {files: {except: [certs/dev.pem]}}
          safe-git: {shell: {except: [git push --force origin scratch]}}
          workspace-only: {files: {writable: [/srv/out]}}
        bounds: [no-secrets, safe-git, workspace-only]
    """
    world.identity(amendments, "parent")
    world.identity("").write_text("inherits: parent")
    calls = {
        "cat certs/dev.pem": "allow",
        "cat certs/live.pem": "deny",
        "git push -f origin scratch": "allow",
        "git push -f origin main": "deny",
        "touch /srv/out/a": "allow",
        "touch /srv/a": "deny",
    }
    assert {command: world.verdict("--shell", command) for command in calls} == calls
    assert world.verdict("--name", "base", "--bound", "no-secrets", "--read", "certs/dev.pem") == "deny"


def test_an_exception_holds_in_each_folder_of_a_repository(world):
    world.identity(f"bounds: [no-secrets]\n{DEV}")
    world.run("-c", "git init -q; mkdir web", command="sh")
    paths = ("../certs/dev.pem", "certs/dev.pem", "../certs/live.pem")
    assert [world.verdict("--cwd", world.workspace / "web", "--read", it) for it in paths] == ["allow", "allow", "deny"]


def test_what_may_not_be_amended_is_refused_with_its_line(world):
    world.identity("bounds: [no-secrets]", "parent")
    world.bag("team", "enforce: [no-secrets]")
    refusals = {
        f"inherits: parent\n{DEV}": "the parent `parent` requires `no-secrets`",
        f"bags: [team]\n{DEV}": "the bag `team` enforces `no-secrets`",
        "\namend: {barry-self: {files: {except: [.barry]}}}": "can't be amended",
        "\namend: {no-secret: {}}": "Did you mean `no-secrets`?",
        "bounds: [mine: {description: Mine, deniedTools: [a]}]\namend: {mine: {}}": "Change its definition",
        "\namend: {no-secrets: {files: {deny: [a]}}}": "Choose from `except`, `writable`",
        "\namend: {no-secrets: {files: {writable: [a]}}}": "has no rule that `files.writable` would lift",
        "\namend: {no-secrets: {files: {except: ['!a']}}}": "is not valid",
    }
    path = world.identity("")
    for text, cause in refusals.items():
        path.write_text(text)
        error = world.error("policy", "check", "--read", "certs/dev.pem")
        assert cause in error
        assert "identity.yaml:2" in error
