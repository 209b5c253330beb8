# The base identity. `barry identity create` makes children of it, and any identity can use its bounds.
# Additions to it, such as `barry --name base pack BAG`, go to $BARRY_HOME/identities/base/identity.yaml.
name: base
tool_discovery: provider

bags:
  - coding
  - sessions
  - instructions
  - actions
  - events
  - web

traits:
  - coding
  - sessions
  - instructions
  - actions

bounds:
  - barry-self:
      description: A session can't change its own rules or read Barry's credentials. Ask the user to do it
      files:
        deny:
          - "${barry-home}/secret"
          - "${barry-home}/stores"
          - "${barry-home}/snapshots"
          - "${barry-home}/checkpoints"
          - "${barry-home}/spool"
          - "${stores}"
          - "${barry-home}/vault"
          # These two hold a live session's token.
          - "${barry-home}/sessions/*/plugin/mcp.json"
          - "${barry-home}/sessions/*/workspace/.agents/mcp_config.json"
          - "${identities}/.env"
          - "${claude}/.credentials.json"
          - "${codex}/auth.json"
          - "${xdg-data}/opencode/{auth.json,mcp-auth.json}"
          - "${pi}/{auth.json,mcp-auth.json}"
          - "${xdg-config}/cursor/auth.json"
          - ~/.gemini/oauth_creds.json
        denyWrite:
          - "${barry-home}"
          - "${barry-code}"
          - "${identities}"
          - "${bags}"
          - .barry
          # Harness settings, hooks, plugins and MCP files, wherever a harness may later be started.
          - .mcp.json
          - "**/.claude/{settings.json,settings.local.json,hooks,plugins}"
          - "**/.codex/{config.toml,hooks.json,rules,agents}"
          - "opencode.{json,jsonc}"
          - "**/.opencode/{plugin,plugins,tool,tools,tui.json,tui.jsonc}"
          - "**/.pi/{settings.json,mcp.json,extensions}"
          - "**/.cursor/{mcp.json,hooks.json,hooks,cli.json,cli-config.json}"
          - "**/.agents/{hooks.json,mcp_config.json}"
          - "**/.gemini/settings.json"
          - "${claude}/{settings.json,settings.local.json,.claude.json,hooks,plugins}"
          - "${codex}/{config.toml,*.config.toml,hooks.json,rules,agents,plugins,.env}"
          - ~/.claude.json
          - "${xdg-config}/opencode"
          - "**/.cache/opencode/packages" # installed plugins. Not from `~`, so that the cache can still be cleared
          - "${pi}/{settings.json,mcp.json,models.json,trust.json,extensions,bin,npm,git}"
          - ~/.gemini/config
          - /etc/claude-code
          - /etc/opencode
          # Named in full, so that removing or replacing their folder counts too.
          - ./.barry
          - ./.mcp.json
          - .claude/settings.json
          - .claude/settings.local.json
          - .codex/config.toml
          - .cursor/hooks.json
      tests:
        - {write: .claude/settings.local.json, expect: deny}
        - {write: .claude/commands/review.md, expect: allow}
        - {read: .claude/settings.json, expect: allow}
        - {write: .opencode/tools/bash.js, expect: deny}
        - {write: .opencode/plans/next.md, expect: allow}

  - readonly:
      optional: true
      description: This session is read-only. Describe the change instead of making it
      deniedAccess: [write]
      tests:
        - {shell: git log --oneline | head, expect: allow}
        - {shell: git commit -m done, expect: deny}

  - no-shell:
      optional: true
      description: This session has no shell. Use the file tools
      deniedTools: [Bash]

  - no-network:
      optional: true
      description: This session works offline, with what is in the workspace
      deniedTools: [WebFetch, WebSearch]
      network:
        allow: []

  - no-network-write:
      optional: true
      description: This session may fetch from the network, but not push, upload or post
      network:
        denyWrite: true
      tests:
        - {shell: git fetch, expect: allow}
        - {shell: git push, expect: deny}

  - no-secrets:
      optional: true
      description: Credentials are off limits. Read an example file, or ask the user for the setting you need
      files:
        deny:
          - "*.env"
          - ".env[._-]*"
          - .envrc
          - "*.{pem,key,p12,pfx,jks,keystore,ppk}"
          - "id_{rsa,dsa,ecdsa,ed25519,ecdsa_sk,ed25519_sk}"
          - ~/.ssh/*
          - ~/.gnupg
          - ~/.aws/credentials
          - ~/.aws/sso
          - ~/.aws/cli/cache
          - ~/.azure
          - ~/.config/gcloud
          - ~/.config/gh/hosts.yml
          - ~/.kube/config
          - ~/.docker/config.json
          - ~/.terraform.d/credentials.tfrc.json
          - ~/.vault-token
          - ~/.npmrc
          - ~/.cargo/credentials
          - ~/.cargo/credentials.toml
          - ~/.gem/credentials
          - ~/.m2/settings.xml
          - .pypirc
          - .netrc
          - .pgpass
          - .git-credentials
        except:
          - ".env*[._-]{example,sample,template,dist}"
          - "{example,sample,template}.env"
          - "**/.env/{bin,lib,lib64,include,pyvenv.cfg}" # a Python environment that is named .env
          - "~/.ssh/{config,known_hosts,known_hosts.old,*.pub}"
          - "{cacert,roots}.pem" # public certificates, as libraries bundle them
          - /etc/ssl/certs
          - /etc/ssl/cert.pem
        exceptPublic: true
      tests:
        - {shell: cat .env.local, expect: deny}
        - {read: .env.example, expect: allow}
        - {read: ~/.ssh/id_ed25519, expect: deny}
        - {read: ~/.ssh/config, expect: allow}
        - {read: node_modules/psl/.env, expect: allow}

  - hide-env:
      optional: true
      description: Env files are for the project's programs, not for you. Read an example file instead
      sandbox: "off"
      files:
        deny: ["*.env", ".env[._-]*", .envrc]
        except:
          - ".env*[._-]{example,sample,template,dist}"
          - "{example,sample,template}.env"
          - "**/.env/{bin,lib,lib64,include,pyvenv.cfg}"
        exceptPublic: true

  - workspace-only:
      optional: true
      description: Write only in the workspace and temporary folders, and leave git's hooks and configuration alone
      files:
        writable:
          - "${workspace}"
          - "${git}"
          - "${tmp}"
          - ~/.cache
          - ~/Library/Caches
          - ~/.npm
          - ~/.cargo/registry
          - ~/.gradle/caches
          - ~/.m2/repository
          - ~/go/pkg/mod
        denyWrite:
          - "${git}/hooks"
          - "${git}/config"
          - "${git}/config.worktree"
          - "${git}/worktrees/*/config.worktree"
          - "${git}/modules/*/{config,hooks}" # those of submodules
        exceptGitSettings: true
      tests:
        - {write: src/new.py, expect: allow}
        - {write: /etc/hosts, expect: deny}
        - {write: .git/hooks/pre-commit, expect: deny}

  - safe-git:
      optional: true
      description: This would discard work. Use `git revert` or `git stash`, or push to a new branch
      shell:
        deny:
          - git push --force
          - git reset --hard
          - git clean --force
      tests:
        - {shell: git push origin +main, expect: deny}
        - {shell: git push --force-with-lease, expect: deny}
        - {shell: git clean -fdx, expect: deny}
        - {shell: git clean -n, expect: allow}

  - ask-irreversible:
      optional: true
      description: This can't be undone, so the user confirms it
      shell:
        ask:
          - npm publish
          - cargo publish
          - twine upload
          - gh repo delete
          - gh release delete
          - gh pr merge
          - terraform destroy
          - dropdb
          - docker volume prune
      tests:
        - {shell: npm publish, expect: ask}
        - {shell: terraform plan, expect: allow}

  - ask-push:
      optional: true
      description: The user confirms each push
      shell:
        ask: [git push]
