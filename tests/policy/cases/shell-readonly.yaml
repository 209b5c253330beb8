bound:
  deniedAccess: [write]
laws:
  redirections:
    allow: |
      ls > /dev/null 2>&1
      ls &>/dev/null
      echo x >&2
      echo x > /dev/stderr 3>&-
      wc -l < README.md
      diff <(sort a) <(sort b)
      ls | tee /dev/null
      [[ a > b ]] && (( 2 > 1 ))
    deny: |
      > out
      ls >> out
      ls &> out
      ls >| out
      cat <> out
      ls > "$OUT"
      { ls; } > "$OUT"
      exec 3> out
      ls > >(tee out)
      echo x > /dev/tcp/example.com/80
  text tools:
    allow: |
      cat a | sort -u -k2 | uniq -c | head -n 3 | cut -d, -f1 | tr a b
      sed -E 's/w/e/g; /w/d' a
      sed -n '/^a/,/^b/{p;q}' a
      sed -e 's|[|]|w|' -e '$a w x' a
      awk -F: '$3 > 5 { print $1 }' a
      awk '{ if ($1 > 2 || $2 ~ /a|b/) print ($1 > 2), "a > b | c" }' a
      awk '{ n += $1 / 2 } END { printf "%d\n", n / NR }' a
      rg -n TODO -g '*.py'
      jq -r '.a | .b' a.json
      tar tzf a.tgz
      tar -xOf a.tar member
      unzip -l a.zip
      gzip -dc a.gz
      date +%F
      env | grep A
      command -v git
      node --version
      python3 -V
      find . -name '*.py' -newer a -print0 | xargs -0 wc -l
      for f in src/*; do wc -l "$f"; done
      bash -c 'ls | wc -l'
    deny: |
      sed -n 'w out' a
      sed 's/a/b/w out' a
      sed 's/a/b/e' a
      sed '1e ls' a
      sed -ni p a
      sed --in-pl=.bak p a
      sed -f script a
      sed "$PROGRAM" a
      awk '{ print > "out" }' a
      awk '{ print $1 >> $2 }' a
      awk '{ print | "sort" }' a
      awk 'BEGIN { "date" | getline d }'
      awk '{ system($0) }' a
      awk -i inplace 1 a
      sort --output=out a
      sort -uo out a
      uniq a out
      xxd a out
      tree -o out
      yq -i .a=1 a.yml
      rg --pre ./x TODO
      tar xf a.tar
      tar czf a.tgz src
      unzip a.zip
      gzip a
      dd if=a of=b
      date -s tomorrow
      find . -fprint out
      find . -exec touch {} +
      ls | xargs rm
      ls | xargs tee
      python -c 'print(1)'
      ./ls
      PAGER=x git log
      source x.sh
      bash < x.sh
      kill 1
  git and gh:
    allow: |
      git
      git -C app --no-pager diff --stat HEAD~1
      git branch
      git branch -avv
      git branch --contains HEAD
      git branch --list 'fix/*'
      git tag
      git tag -l 'v*'
      git stash list
      git remote -v
      git remote get-url origin
      git config user.name
      git config --global --list
      git worktree list
      git reflog -5
      git clean -nd
      git ls-remote origin
      gh pr view 12 --json title
      gh issue list -R a/b
      gh run view 1 --log
      gh api repos/a/b/pulls
      gh api -X GET search/issues -f q=x
    deny: |
      git made-up
      git $SUB
      git branch -D x
      git branch -m new
      git tag v1
      git stash
      git stash pop
      git remote add a b
      git config user.name me
      git config --unset user.name
      git reflog expire --all
      git diff --output=out
      git -c core.pager=x log
      git fetch
      git checkout main
      gh pr merge 12
      gh pr checkout 12
      gh issue create -t x
      gh api -X DELETE repos/a/b
      gh api repos/a/b/issues -f title=x
  remote things:
    allow: |
      curl -fsSL https://example.com
      curl -s -o /dev/null -w '%{http_code}' https://example.com
      curl -G -d q=1 https://example.com
      curl -I https://example.com
      wget -qO- https://example.com
      kubectl -n a get pods -o wide
      kubectl logs -f web
      docker ps -a
      docker compose logs -f
      npm ls
      pip list
      python -m pip list | python3 -m json.tool
      aws ec2 describe-instances
      terraform show
    deny: |
      curl -d a=1 https://example.com
      curl --json '{}' https://example.com
      curl -T a https://example.com
      curl -O https://example.com/a
      curl -sSo a https://example.com
      curl -X "$METHOD" https://example.com
      wget https://example.com/a
      ssh host ls
      kubectl delete pod web
      docker run alpine ls
      npm install
      npm audit fix
      npm test
      aws s3 rm s3://a/b
      aws ec2 terminate-instances
      terraform apply
