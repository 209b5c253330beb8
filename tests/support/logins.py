"""Logins that are easy to find in any output, and a way to use them from a default session."""

import json

from tests.support.confined import shell, without_closing_line
from tests.support.world import program, write

GH, GIT, NPM = "gho_Gh1canary2Gh3canary4Gh5", "ghp_Git1canary2Git3canary4", "npm_Npm1canary2Npm3canary4"
STRIPE, OWN = "sk_test_St1canary2St3canary4", "Ow1canary2Ow3canary4Ow5"


def inside(world, script, *options, status=0):
    done = world.run("exec", *options, "--", "sh", "-e", write(world.root / "steps.sh", script), status=status)
    return done.stdout + without_closing_line(done.stderr)


def add_bound(world, bound):
    path = world.home.identities / "personal/identity.yaml"
    path.write_text(
        path.read_text().replace("bounds:\n", f"bounds:\n  - mine: {json.dumps(bound | {'description': 'Mine'})}\n")
    )


def stored_logins(world):
    program("gh", "apt install gh")
    write(world.user_home / ".config/gh/hosts.yml", f"github.com:\n    oauth_token: {GH}\n    user: me\n")
    npmrc = f"registry=https://npm.example.com/\n//npm.example.com/:_authToken={NPM}\ncafile={world.root}/company.crt\n"
    write(world.user_home / ".npmrc", npmrc + "fetch-retries=0\nupdate-notifier=false\n")
    write(world.user_home / ".git-credentials", f"https://me:{GIT}@github.com\n")
    shell(world, "git config --global credential.helper store; git remote add origin https://github.com/me/app")
