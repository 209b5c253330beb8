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
      summary: Barry's files, and the harnesses' settings, hooks and logins, can't be changed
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
          - ~/.gemini/antigravity-cli/antigravity-oauth-token
        denyWrite:
          - "${barry-home}"
          - "${barry-code}"
          - "${identities}"
          - "${bags}"
          - .barry
          - .barry-policy.yaml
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
      summary: Nothing can be changed, and only commands that are known to be read-only run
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
      description: Real credentials are off limits, and their files are the user's to change. Ask for what you need
      summary: >-
        Secrets in variables and env files are stand-ins, which Barry swaps for the real value at each secret's own
        hosts. Env files can't be changed, and private keys can't be read
      secrets:
        standIn:
          - "*"
          # Settings, which count as denied only if they hold a secret
          - .npmrc
          - .yarnrc
          - .yarnrc.yml
          - .flaskenv
          - auth.json # Composer's
          - ~/.bunfig.toml
          - ~/.bundle/config
          - ~/.gradle/gradle.properties
          - ~/.my.cnf
          - ~/.terraformrc
          - ~/.pip/pip.conf
          - "${xdg-config}/pip/pip.conf"
          - "${xdg-config}/uv/uv.toml"
          - "${xdg-config}/pnpm/{rc,auth.ini}"
          - ~/.pg_service.conf
          - ~/.dbt/profiles.yml
          - "~/.nuget/NuGet/{NuGet.Config,nuget.config}"
          - "${xdg-config}/NuGet/{NuGet.Config,nuget.config}"
          - .secrets # act's, or a part of a shell's start-up
          - env.local
          - "**/.envs/*/.{django,postgres}"
          - "${moved-credentials}"
          - "${xdg-config}/gh[._-]*/hosts.yml" # a second account's
          - ~/.kube/*
          - ~/.kube/configs/*
          - ~/.aws/config
          - ~/.boto
          - ~/.modal.toml
          - ~/.railway/config.json
          - ~/.doppler/.doppler.yaml
          - "~/.snowflake/{connections,config}.toml"
          - ~/.expo/state.json
          - "${xdg-config}/helm/repositories.yaml"
          - "${xdg-config}/helm/registry/config.json"
          - "${xdg-config}/argocd/config"
          - "${xdg-config}/ngrok/ngrok.yml"
          - "${xdg-config}/hcloud/cli.toml"
          - "${xdg-config}/configstore/snyk.json"
          - ~/.config/hub
          # A shell's start-up files
          - "~/.{bashrc,bash_profile,bash_login,bash_aliases,profile,zshrc,zshenv,zprofile,zlogin}{,.local,_local}"
          - "~/.{aliases,exports,extra}"
          - "${xdg-config}/zsh/.{zshrc,zshenv,zprofile,zlogin}"
          - "${xdg-config}/fish/{config.fish,fish_variables}"
          - "${xdg-config}/fish/conf.d/*.fish"
      files:
        deny:
          - "*.env"
          - ".env[._-]*"
          - "*.env{~,.bak,.backup,.old,.orig,.save,.local}"
          - "*.env.{production,prod,staging,development,dev}"
          - .envrc
          - ".{envrc,flaskenv}[._~-]*"
          - .dev.vars
          - ".dev.vars[.~]*"
          - "*.{pem,key,p12,pfx,jks,keystore,ppk}"
          - "id_{rsa,dsa,ecdsa,ed25519,ecdsa_sk,ed25519_sk}"
          - ~/.ssh/*
          - "${gnupg}"
          - ~/.aws/credentials
          - ~/.aws/sso
          - ~/.aws/login
          - ~/.aws/cli/cache
          - ~/.azure
          - ~/.config/gcloud
          - "${xdg-config}/gh/hosts.yml"
          - "${xdg-config}/glab-cli/config.yml"
          - "${xdg-config}/git/credentials"
          - "${xdg-config}/{composer,containers}/auth.json"
          - "${xdg-config}/doctl/config.yaml"
          - "${xdg-config}/netlify/config.json"
          - "${xdg-config}/stripe/config.toml"
          - "${xdg-config}/pypoetry/auth.toml"
          - "${xdg-config}/configstore/firebase-tools.json"
          - "${xdg-config}/sops/age"
          - "${xdg-config}/{op,rclone,github-copilot}"
          - "${xdg-config}/.wrangler/config/default.toml"
          - "${xdg-data}/com.vercel.cli/auth.json"
          - "${xdg-data}/uv/credentials"
          - "${xdg-data}/keyrings"
          - ~/.cache/huggingface/token
          - ~/.cache/huggingface/stored_tokens
          - ~/.composer/auth.json
          - ~/.pulumi/credentials.json
          - ~/.fly/config.yml
          - ~/.wrangler/config/default.toml
          - ~/.password-store
          - ~/.databrickscfg
          - ~/.sentryclirc
          - ~/.s3cfg
          - ~/.mylogin.cnf
          - ~/.kube/config
          - ~/.docker/config.json
          - ~/.terraform.d/credentials.tfrc.json
          - ~/.vault-token
          - "~/.kaggle/{kaggle.json,access_token}"
          - "${xdg-config}/kaggle/kaggle.json"
          - ~/.supabase/access-token
          - ~/.gemini/oauth_creds.json # Gemini CLI's. Antigravity keeps its login in another file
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
          - ".{dev.vars,flaskenv}.{example,sample,template}"
          - "{example,sample,template}.env"
          - "**/.env/{bin,lib,lib64,include,pyvenv.cfg}" # a Python environment that is named .env
          - "~/.ssh/{config,known_hosts,known_hosts.old,allowed_signers,*.pub}"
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
      summary: You can't read env files, though the project's programs can
      sandbox: "off"
      files:
        deny: ["*.env", ".env[._-]*", "*.env{~,.bak,.backup,.old,.orig,.save,.local}", .envrc, ".envrc[._~-]*"]
        except:
          - ".env*[._-]{example,sample,template,dist}"
          - "{example,sample,template}.env"
          - "**/.env/{bin,lib,lib64,include,pyvenv.cfg}"
        exceptPublic: true

  - workspace-only:
      optional: true
      description: Write only in the workspace and temporary folders, and leave git's hooks and configuration alone
      summary: Only the workspace, temporary folders and package caches can be written, and git's hooks can't
      files:
        writable:
          - "${workspace}"
          - "${git}"
          - "${tmp}"
          - "${caches}"
          - /dev/shm
          # Where a harness has its agent write plans and memory
          - "${claude}/{plans,agent-memory}"
          - "${claude}/projects/*/memory"
          - "${codex}/memories"
          - "${xdg-data}/opencode/plans"
        denyWrite:
          - "${git}/hooks"
          - "${git}/config"
          - "${git}/config.worktree"
          - "${git}/worktrees/*/config.worktree"
          - "${git}/commondir" # it would point git at another folder's config and hooks
          - "${git}/modules/*/**/{config,config.worktree,hooks}" # those of submodules, whose names may hold slashes
          - "${git}/worktrees/*/modules/*/**/{config,config.worktree,hooks}"
        except: ["${git}/**/refs/{heads,remotes,tags}"] # a branch may be called `config`
        exceptGitSettings: true
      tests:
        - {write: src/new.py, expect: allow}
        - {write: /etc/hosts, expect: deny}
        - {write: ~/.claude/plans/next.md, expect: allow}
        - {write: .git/hooks/pre-commit, expect: deny}

  - safe-git:
      optional: true
      description: This would discard work. Use `git revert` or `git stash`, or push to a new branch
      summary: >-
        No force push, `reset --hard`, `clean -f` or other discarding of a whole folder's changes. Restoring named
        files, `git stash` and `git revert` work
      shell:
        deny:
          # A remote's commits and branches
          - git push --force ${without-lease}
          - git push --mirror
          - git push --delete
          - git push --prune
          - git send-pack --force
          - git send-pack --delete
          - gh repo sync --force
          - gh api -X PATCH ${word:*/git/refs/*} ${text:force=true}
          # Uncommitted changes
          - git reset --hard
          - gh pr checkout --force
          - git clean --force
          - git clean ${folder}
          - git restore ${folder}
          - git checkout ${folder}
          - git checkout-index ${folder}
          - git switch --discard-changes
          - git read-tree ${folder}
          - git rm ${folder}
          - git submodule deinit --force
          - git submodule update --force
          - git worktree remove --force
          - git stash clear
          - git update-ref -d refs/stash
          - git reflog expire --expire=now
          - git reflog expire --expire=all
          - git reflog expire --expire=0
          - git reflog drop --all
          # The repository itself
          - rm ${git}
          - find ${git}
          - mv ${git}
          - rimraf ${git}
          - rsync ${git}
          - shred ${git}
          - trash ${git}
          - truncate ${git}
          - unlink ${git}
        ask:
          - git push --force-with-lease
          - git restore ${unsaved}
          - git checkout ${unsaved}
          - git checkout-index ${unsaved}
          - git rm ${unsaved}
        except:
          - ${dry-run}
          - ${scratch}
          # These save the changes first, and put them back afterwards.
          - git checkout ${caller:pre-commit|prek|lint-staged|nano-staged|lefthook|overcommit}
          - git restore ${caller:prek|lint-staged|nano-staged|lefthook}
          - git reset --hard ${caller:lint-staged|nano-staged|lefthook|overcommit}
          # It updates the checkout of an editable package, wherever the environment is.
          - git reset --hard ${caller:pip}
      tests:
        - {shell: git push origin +main, expect: deny}
        - {shell: git push --force-with-lease, expect: ask}
        - {shell: git clean -fdx, expect: deny}
        - {shell: git reflog expire --expire=now --all, expect: deny}
        - {shell: git reflog expire --expire=0 --all, expect: deny}
        - {shell: gh pr checkout 1 --force, expect: deny}
        - {shell: gh api -X PATCH repos/a/b/git/refs/heads/main -F force=true, expect: deny}
        - {shell: git clean -n, expect: allow}
        - {shell: git restore ., expect: deny}
        - {shell: git restore --staged ., expect: allow}
        - {shell: rm -rf .git, expect: deny}
        - {shell: rm -f .git/index.lock, expect: allow}

  - ask-irreversible:
      optional: true
      description: This can't be undone, so the user confirms it
      summary: Publishing, merging a pull request, and destroying cloud resources, databases or volumes need approval
      shell:
        ask:
          # Publishing, and taking back what was published
          - npm publish
          - npm unpublish
          - npm deprecate
          - pnpm publish
          - pnpm unpublish
          - pnpm recursive publish
          - yarn publish
          - yarn npm publish
          - bun publish
          - deno publish
          - jsr publish
          - lerna publish
          - changeset publish
          - nx release publish
          - semantic-release
          - release-it
          - np
          - vsce ${word:publish|unpublish}
          - ovsx publish
          - twine upload
          - uv publish
          - poetry publish
          - pdm publish
          - hatch publish
          - rye publish
          - flit publish
          - maturin ${word:publish|upload}
          - setup.py ${word:upload}
          - anaconda upload
          - cargo publish
          - cargo yank
          - cargo release --execute
          - cargo release -x
          - cargo ${word:workspaces|ws} ${word:publish}
          - goreleaser
          - release-plz release
          - wasm-pack publish
          - gem push
          - gem yank
          - rake ${word:release}
          - mvn ${word:deploy|deploy:deploy*|release:perform|jib:build}
          - gradle ${word:publish|*:publish|*publish*Repository|*publishPlugins|*publishToSonatype|*publish*MavenCentral}
          - sbt ${word:publish|publishSigned}
          - dotnet nuget push
          - dotnet nuget delete
          - nuget push
          - nuget delete
          - mix hex.publish
          - dart pub publish
          - flutter pub publish
          - pod trunk push
          - docker push
          - docker image push
          - docker manifest push
          - docker compose push
          - docker compose build --push
          - docker buildx ${text:type=registry|push=true}
          - docker build --push
          - docker buildx --push
          - podman push
          - podman image push
          - nerdctl push
          - buildah push
          - helm push
          - oras push
          # Repositories, releases and pull requests
          - gh repo delete
          - gh repo edit --visibility
          - gh release delete
          - gh release delete-asset
          - gh issue delete
          - gh gist delete
          - gh secret delete
          - gh pr merge
          - gh pr close --delete-branch
          - gh api -X DELETE
          - gh api -X delete
          - gh api -X PUT ${word:*/pulls/*/merge}
          - gh api -X put ${word:*/pulls/*/merge}
          - gh api graphql ${text:mergePullRequest|enablePullRequestAutoMerge|deleteRef|deleteIssue}
          - curl -X DELETE ${word:*api.github.com/repos/*}
          - curl -X PUT ${word:*api.github.com/repos/*/pulls/*/merge}
          - glab repo delete
          - glab release delete
          - glab issue delete
          - glab mr merge
          - glab mr accept
          - glab api -X DELETE
          - glab api --method DELETE
          - glab api ${word:*/merge_requests/*/merge}
          # Clouds and clusters
          - terraform destroy
          - terraform apply -destroy
          - terraform state rm
          - terraform workspace delete
          - terragrunt ${word:destroy|destroy-all}
          - terragrunt apply -destroy
          - pulumi destroy
          - pulumi down
          - pulumi stack rm
          - cdk destroy
          - cdktf destroy
          - sam delete
          - serverless remove
          - sst remove
          - aws ${word:delete-*|terminate-*|batch-delete-*|purge-*|deregister-*|schedule-key-deletion}
          - aws s3 rm
          - aws s3 rb
          - aws s3 sync --delete
          - gcloud ${word:delete|destroy}
          - gcloud storage rm
          - gsutil rm
          - gsutil rb
          - gsutil rsync -d
          - bq rm
          - az ${word:delete|delete-batch|purge}
          - azd down
          - doctl ${word:delete|rm}
          - rclone ${word:delete|deletefile|purge}
          - eksctl delete
          - kops delete
          - kind delete
          - k3d cluster delete
          - minikube delete
          - kubectl delete
          - kubectl replace --force
          - kubectl apply --prune
          - helm uninstall
          - helmfile destroy
          - argocd app delete
          - fly ${word:destroy}
          - fly ${word:apps|volumes|volume|vol} ${word:delete|rm|remove}
          - heroku ${word:destroy|*:destroy|pg:reset}
          - vercel remove
          - vercel rm
          - vercel ${word:project|projects|domains|dns|env} ${word:rm|remove}
          - netlify sites:delete
          - railway ${word:delete|down}
          - wrangler ${word:delete}
          - wrangler d1 execute --remote ${sql:drop table|truncate}
          - firebase ${word:*:delete|database:remove}
          - supabase projects delete
          # Databases
          - dropdb
          - pg_dropcluster
          - pg_restore --clean
          - pg_restore -c
          - psql ${sql:drop database|drop schema|drop table|drop owned|truncate}
          - mysql ${sql:drop database|drop schema|drop table|truncate}
          - cockroach sql ${sql:drop database|drop schema|drop table|truncate}
          - clickhouse-client ${sql:drop database|drop table|truncate}
          - cqlsh ${sql:drop keyspace|drop table|truncate}
          - sqlcmd ${sql:drop database|drop table|truncate}
          - mysqladmin ${word:drop}
          - redis-cli ${sql:flushall|flushdb}
          - mongosh ${text:dropDatabase(|.drop(}
          - mongo ${text:dropDatabase(|.drop(}
          - mongorestore --drop
          - prisma migrate reset
          - prisma db push --force-reset
          - prisma db push --accept-data-loss
          - sequelize ${word:db:drop|db:migrate:undo:all}
          - drizzle-kit push --force
          - typeorm schema:drop
          - knex migrate:rollback --all
          - manage.py flush
          - manage.py reset_db
          - manage.py migrate ${word:zero}
          - django-admin flush
          - django-admin reset_db
          - django-admin migrate ${word:zero}
          - alembic downgrade base
          - flask db downgrade base
          - rails ${word:db:drop*|db:reset*|db:purge*|db:migrate:reset|db:schema:load*|db:truncate_all|db:seed:replant}
          - rake ${word:db:drop*|db:reset*|db:purge*|db:migrate:reset|db:schema:load*|db:truncate_all|db:seed:replant}
          - artisan ${word:migrate:fresh|migrate:reset|migrate:refresh|db:wipe}
          - console ${word:doctrine:database:drop|doctrine:schema:drop}
          - mix ${word:ecto.drop|ecto.reset}
          - dotnet ef database drop
          - sqlx ${word:database|db} ${word:drop|reset}
          - diesel database ${word:reset|drop}
          - sea-orm-cli migrate ${word:fresh|refresh|reset}
          - migrate ${word:drop}
          - goose ${word:reset}
          - goose ${word:down-to} ${word:0}
          - migrate down -all
          - dbmate drop
          - atlas schema clean
          - flyway ${word:clean}
          - liquibase ${word:drop-all|dropAll}
          - supabase db reset
          - turso db destroy
          - pscale database delete
          # Volumes
          - docker volume prune
          - docker volume rm
          - docker system prune --volumes
          - docker compose down --volumes
          - podman volume prune
          - podman volume rm
          - podman system prune --volumes
          - podman system reset
          - podman compose down --volumes
          - nerdctl volume prune
          - nerdctl volume rm
          - nerdctl system prune --volumes
          - nerdctl compose down --volumes
        except:
          - ${dry-run}
          - aws ${word:help}
          - aws s3 cp
          - aws s3 ls
          - aws sqs delete-message
          - gcloud config
          - gcloud help
          - heroku help
          - fly help
          - goreleaser --snapshot
          - goreleaser --version
          - goreleaser --skip ${text:publish}
          - goreleaser ${word:build|check|init|healthcheck|changelog|jsonschema|completion|help}
          - aws logs tail
          - rclone -n
          - manage.py migrate --plan
          - django-admin migrate --plan
          - alembic downgrade --sql
          - flask db downgrade --sql
          - rails -T
          - gradle help --task
          - semantic-release -d
          - semantic-release --version
          - release-it --version
          - release-it -d
          - release-it --changelog
          - release-it --release-version
          - np --preview
          - np --version
          - gh pr merge --disable-auto
          - dropdb --version
          - dropdb -V
          - rake -T
          - redis-cli ${word:get|set|command|help}
          - gradle -m
          - gh api ${word:*/labels/*|*/reactions/*|*/assignees|*/requested_reviewers|*/actions/caches*}
      tests:
        - {shell: npm publish, expect: ask}
        - {shell: npm publish --dry-run, expect: allow}
        - {shell: pnpm prisma migrate reset, expect: ask}
        - {shell: terraform plan -destroy, expect: allow}

  - ask-push:
      optional: true
      description: The user confirms each push
      shell:
        ask: [git push]
