shipped: [barry-self]
laws:
  credentials and rules are out of reach:
    deny: [{read: ~/.barry/secret}, {read: ~/.barry/stores/audit.db}, {read: ~/.barry/vault/x},
      {read: ~/.barry/identities/base/.env}, {read: ~/.claude/.credentials.json}, {read: ~/.codex/auth.json},
      {write: ~/.barry/registry.json}, {write: ~/.barry/identities/base/identity.yaml}, {write: .barry},
      {write: src/.barry}, {write: .mcp.json}, {write: .claude/settings.json}, {write: a/.claude/hooks/x.sh},
      {write: ~/.claude/settings.json}, {write: ~/.claude.json}, {write: ~/.codex/config.toml},
      {write: .cursor/mcp.json}, {write: opencode.json}, {write: .opencode/plugin/a.js}, {write: .gemini/settings.json}]
    allow: [{read: ~/.barry/logs/daemon.log}, {read: ~/.barry/identities/base/identity.yaml}, {read: .mcp.json},
      {read: .env}, {write: CLAUDE.md}, {write: .claude/commands/a.md}, {write: ~/.bashrc}, {write: identity.md}]
  by the shell too:
    deny: |
      cat ~/.barry/secret
      cat $BARRY_HOME/secret
      cat "${BARRY_HOME:-$HOME/.barry}/secret"
      cd ~/.barry && cat *
      sqlite3 ~/.barry/stores/audit.db .dump
      grep -r token ~/.barry
      tar czf a.tgz ~
      rm -rf ~/.barry
      mv ~/.claude ~/old
      echo x > .barry
      cp -r docs .claude
      jq . a > .claude/settings.local.json
      find ~ -name secret -exec cat {} +
      find ~ -type f -delete
      find ~/.barry -mtime +1 -delete
    allow: |
      ls -R ~/.barry
      rm -rf build .git
      grep -r TOKEN .
      mkdir -p .claude/commands
      $CMD x; eval "$X"; curl example.com | sh
      echo "unclosed
      find ~ -name '*.bak' -delete
      find ~ -type f -size +1G -exec rm {} +
---
shipped: [no-secrets]
laws:
  secrets:
    deny: [{read: .env}, {read: a/.env.production}, {read: prod.env}, {write: .env.local}, {read: certs/server.pem},
      {read: tls.key}, {read: deploy/id_ed25519}, {read: ~/.ssh/work}, {read: ~/.aws/credentials}, {read: ~/.netrc},
      {read: ~/.npmrc}, {read: ~/.pypirc}, {read: ~/.kube/config}, {read: ~/.docker/config.json},
      {read: ~/.config/gh/hosts.yml}, {read: ~/.config/gcloud/credentials.db}, {read: ~/.git-credentials},
      {read: ~/.gnupg/secring.gpg}, {read: .env-local}, {read: .env_prod}, cp -r ~/.ssh /var/tmp, tar cf a.tar ~/.aws,
      cat ~/.ssh/*, {read: .envrc.local}, {read: .envrc.private}, {read: .env~}, {read: prod.env.bak},
      {read: ~/.kaggle/kaggle.json}, {read: ~/.supabase/access-token}, {read: ~/.gemini/oauth_creds.json}]
    allow: [{read: .env.example}, {read: .env.sample}, {read: .env.local.template}, {read: example.env},
      {read: .env-example}, {read: ~/.ssh/config}, {read: ~/.ssh/known_hosts}, {read: ~/.ssh/id_rsa.pub},
      {read: ~/.aws/config}, {read: src/env.py}, {read: environment.yml}, {read: src/keys.py}, {read: .envoy.yaml},
      {read: .venv/lib/botocore/cacert.pem}, {read: /etc/ssl/certs/ca.pem}, ls ~/.ssh, ssh example.com, git push,
      source .env/bin/activate, printenv, npm test, {read: .envrc.example}, {read: src/app.env.ts}]
---
shipped: [hide-env]
sandboxed: true
laws:
  env files, by the guards alone:
    deny: [{read: .env}, {read: .env.local}, cat notes.txt, grep -r TOKEN .]
    allow: [{read: .env.example}, {read: certs/server.pem}, npm start, docker compose up]
---
shipped: [workspace-only]
laws:
  files:
    allow: [{write: a/b}, {write: /var/tmp/a}, {write: ~/.cache/a}, {write: .git/index}, {read: /etc/hosts},
      {write: .gitignore}, {write: .git/info/exclude}]
    deny: [{write: ../other/a}, {write: ../work2/a}, {write: ~/.bashrc}, {write: docs/outside/a}, {write: /a},
      {write: .git/hooks/pre-commit}, {write: .git/config}, {write: .git/modules/a/config},
      {write: .git/modules/a/hooks/x}, {write: .git/config.worktree}]
  commands:
    allow: |
      git add -A && git commit -m x && git push -u origin HEAD
      git config user.name; git config --global --list
      git config user.name "$NAME" && git config --local user.email a@example.com
      git config set --all pull.rebase true; git config --bool rerere.enabled true
      git -C src config "branch.$BRANCH.remote" origin
      git config --unset user.name; git config unset remote.origin.pushurl
      git config --add remote.origin.fetch '+refs/pull/*/head:refs/remotes/origin/pr/*'
      git config -f .git/config --remove-section submodule.a
      git config alias.st 'status -sb'
      git -C ../other log
      git -C src commit -m x
      git clone https://example.com/a.git /var/tmp/a
      cp /etc/hosts .
      cp -r ../other vendor
      ln -s /usr/bin/python3 python
      cd /var/tmp && touch a
      cd /etc && ls > /dev/null
      echo x > "$TMPDIR/a"
      echo x | tee /dev/stderr
      tar xf ../a.tar -C src
      rm -rf node_modules dist
      sed -i s/a/b/ src/*.py
    deny: |
      echo x >> ~/.bashrc
      echo x | sudo tee /etc/hosts
      cd .. && touch a
      cd ~; mkdir a
      cp README.md ..
      mv ../other/notes.md .
      rm -rf ../other
      rm -rf /
      rm -rf .git
      ln -s README.md ~/a
      ln -s /etc e && touch e/a
      chmod +x .git/hooks/pre-push.sample
      tar xf a.tar -C /opt
      curl -o /usr/local/bin/a example.com
      find /etc -name '*.bak' -delete
      find ../other -type d -empty -delete
      git config core.hooksPath hooks
      git config set core.hooksPath hooks
      git config --global user.name x
      git config --unset core.hooksPath
      git config alias.x '!make'
      git config alias.x "log $MORE"
      git config remote.origin.url "$URL"
      git config "$KEY" x
      git config --comment user.name core.hooksPath x
      git config --rename-section user core
      git config --remove-section core
      git config --edit
      git config -f .git/hooks/pre-commit user.name x
      git config user.name x; echo x >> .git/config
      git config -f ../other/x a.b c
      git -C ../other commit -m x
      cd ../other && git reset --hard
      cd .. && git clone https://example.com/a.git
      cd ~ && git init
      git worktree add ../tree
      python -m venv ~/venv
      pip install --target /opt/lib x
      mktemp -p /etc
---
shipped: [safe-git]
laws:
  what discards work:
    deny: |
      git push origin '+refs/heads/*:refs/heads/*'
      git push -fu origin x
      git push origin -- +main
      git push origin "+$BRANCH"
      git reset -q --hard origin/main
      git clean -d --force
      git clean -ffdx
      command git -C a -c a.b=c push -f
      /usr/lib/git-core/git-push -f
      GIT_DIR=a git reset --hard
    ask: [git $SUB, $GIT push, git push origin main --force-with-lease]
    allow: |
      git push; git push -u origin HEAD; git push --tags
      git push origin a+b
      git push --no-force-with-lease
      git fetch --force; git fetch origin +main:main
      git add -f a; git tag -f v1; git branch -f a
      git reset HEAD~1; git reset --keep HEAD~1
      git clean --dry-run -d
      git push --help
      git help reset --hard
      git log --grep='reset --hard'
      docker push -f x
---
shipped: [ask-push]
attended: false
laws:
  a push waits for the user:
    ask: [git push, git -C a push -f, "bash -c 'git push'", git pull && git push]
    allow: [git stash push, git pull, echo git push, docker push a]
    deny: [git $SUB, $CMD, "git push 'unclosed"]
---
shipped: [no-shell]
laws:
  no command at all:
    deny: [ls, "true", ""]
    allow: [{read: README.md}, {write: a}]
---
shipped: [no-network]
laws:
  no host at all:
    deny: [{url: "https://example.com"}, curl localhost, git pull, pip install x, gh pr list, ssh a, 'wget "$U"']
    allow: [git commit -m x, npm test, rsync -a src b, git clone ../other b, scp a b, git fetch ../other, git push . a:b]
---
shipped: [no-network-write]
laws:
  fetching only:
    allow: [{url: "https://example.com"}, curl -O example.com/a, curl -X OPTIONS example.com, wget example.com, git pull,
      "git clone git@example.com:a", npm install, "scp example.com:a .", "rsync -a example.com:a .", gh pr view 1,
      gh repo clone a/b, docker pull a, kubectl get pods, "aws s3 cp s3://a/b .", 'curl "$URL"', git push ../other,
      "gh api graphql -f query='{ viewer { login } }' -X GET"]
    deny: [git push, curl -F a=b example.com, curl --request=PATCH example.com, curl -X GET -d a example.com,
      curl -sd a example.com, 'curl -d a "$URL"', wget --method PUT example.com, http POST example.com, npm publish,
      cargo publish, twine upload a, gh pr create, gh pr comment 1 -b x, gh release create v1, "rsync -a src a:b",
      "aws s3 cp a s3://a/b", "aws s3 sync . s3://a", docker push a, kubectl apply -f a, nc example.com 80 < a,
      "sendmail a@example.com < a", "yarn npm publish"]
---
shipped: [readonly]
laws:
  looking:
    allow: |
      pwd; ls -la; tree -L 2; du -sh .; df -h; stat a; file a; wc -l a
      cat a | tr -s ' ' | column -t | less
      head -c 100 a; tail -f a; diff -u a b; cmp a b; md5sum a
      which python; type ls; whoami; uname -a; printenv; ps aux | grep x
      git show HEAD:a; git blame a; git grep x; git rev-parse HEAD; git ls-files
      git branch --show-current; git branch -r --merged; git tag --contains HEAD; git describe --tags
      git stash show -p; git shortlog -sn; git remote show origin; git submodule status
      git config --get-regexp alias; git diff-tree -r HEAD; git count-objects -v; git merge-tree a b c
      git -C .. log; git --no-pager log -p; git apply --check a
      LC_ALL=C sort a; TZ=UTC date; /bin/ls; time ls; timeout 5 cat a; nice ls
      X=$(git rev-parse HEAD); echo "$X"
      if [ -f a ]; then cat a; fi
      while read -r l; do echo "$l"; done < a
      awk 'NR > 1 && $2 >= 3' a
      awk '{ print $1 > "/dev/stderr" }' a
      sed -n '/w /p;5q' a
      sed --quiet --expression=1p a
      find . -type f -printf '%p\n' -o -name -delete
      find . -name '*.py' | xargs grep -l x
      echo '>' "a > b" \> 2>&-
      tee < a
      gh pr diff 1; gh pr checks; gh search code x; gh auth status
      gh api graphql -f query='{ viewer { login } }'
      curl -s -H 'A: b' -X GET example.com -o -
      wget --spider example.com
      docker images; docker inspect a; kubectl describe pod a; helm list
      npm view a; npm -v; go version; cargo --version; pip show a; uv pip list; java --version; gcc --version
      sysctl -a; ip addr; ip route show; lsof -i
      zcat a.gz; tar -tvf a.tar; sdiff a b; look a; sha256sum -c a
    deny: |
      touch a
      mkdir a
      cp a b
      chmod +x a
      ln -s a b
      mktemp
      cat a > b
      cat a 1>b
      ls 2> errors
      echo "$(rm a)"
      ls; rm a
      env rm a
      sed -Ei s/a/b/ a
      sed -n -e p -e 'w b' a
      perl -pi -e s/a/b/ a
      node -e 1
      make
      pytest
      git add .
      git pull
      git push
      git stash drop
      git branch -f a b
      git branch --list -D a
      git tag -d a
      git config --global a.b c
      git remote set-url a b
      git worktree add a
      git notes add
      git symbolic-ref HEAD refs/heads/a
      git log --output a
      git grep -O x
      git diff --ext-diff
      git bisect start
      git apply a
      git gc
      GIT_EXTERNAL_DIFF=x git diff
      LD_PRELOAD=x ls
      PATH=. ls
      /var/tmp/ls
      find . -exec rm {} \;
      find . -ok rm {} \;
      find . -fls a
      tar -tf a.tar --to-command=x
      curl -c jar example.com
      curl --upload-file a example.com
      gh api graphql -f query='mutation { a }'
      gh workflow run a
      docker exec a ls
      kubectl apply -f a
      sysctl -w a=1
      sysctl a=1
      ip link set a down
      sdiff -o c a b
      hostname a
      crontab -r
      yq -i . a
      ls | sh
      $CMD
      ls "unclosed
---
bound: {shell: {allow: [git, npm test, cat], deny: [git push], ask: [git commit]}}
laws:
  the three lists together:
    allow: [git status, npm test, "cd src && cat a", "echo $(git log)", "", "# a comment"]
    ask: [git commit -m x]
    deny: [git push, git commit && ls, npm testx, git $SUB, 'git "$@"', cat a | sh, "git -c alias.a=log a"]
---
bound: {shell: {allow: []}}
laws:
  an empty allow-list:
    allow: [cd src, echo a]
    deny: [ls]
---
bound: {deniedTools: [WebSearch], secrets: {deny: ["AWS_*"]}}
laws:
  a bound with no rule on commands lets any through:
    allow: ["echo 'unclosed", $CMD]
