name: nightly
description: Each night an agent updates the dependencies, and opens one pull request
bags: [slack]
secrets: [GITHUB_TOKEN]

mcp:
  github:
    command: github-mcp-server
    args: [stdio]
    env: {GITHUB_PERSONAL_ACCESS_TOKEN: "${secret:GITHUB_TOKEN}"}

traits:
  pull-requests:
    description: Opens pull requests
    bags: [nightly]
    access: readwrite

schedules:
  deps:
    action: update-deps
    cron: "30 2 * * *"
    workspace: ~/src/app
    worktree: {copy: [.env], setup: npm ci}
    traits: [pull-requests]
    bounds: [no-secrets, safe-git, workspace-only]
