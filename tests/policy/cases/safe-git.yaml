shipped: [safe-git]
as_programs: true
laws:
  a remote keeps its commits and branches:
    deny: |
      git push --force-with-lease --force
      git push --force-with-lease origin +main
      git push origin :main
      git push origin --delete old
      git push -d origin old
      git push --mirror
      git push --mirror --force-with-lease
      git push --prune origin 'refs/heads/*:refs/heads/*'
      git -c remote.origin.push=:main push
      git send-pack --force ../other main
      gh repo sync --force
    ask: |
      git push --force-with-lease
      git push origin main --force-with-lease=main:abc --force-if-includes
    allow: |
      git push origin :
      git push origin HEAD:main
      git push --force --dry-run
      git fetch --prune
      git remote prune origin
  no subcommand discards changes across the tree or a folder:
    deny: |
      git restore .
      git restore src
      git restore --source=HEAD~1 -- src/
      git restore -SW .
      git restore :/
      git restore ':(top)'
      git restore ':!README.md'
      git restore '*.py'
      git restore src/*.py
      git restore README.md docs
      git restore --pathspec-from-file=list
      git -C src restore ..
      git checkout .
      git checkout -- .
      git checkout src
      git checkout main -- src
      git checkout main src
      git checkout --theirs .
      git checkout 'src/*.py'
      git checkout :/
      git checkout -f
      git checkout --force main
      git checkout -fb new
      yes | git checkout -p
      git switch --discard-changes main
      git switch -f main
      git read-tree -u --reset HEAD
      git checkout-index -fa
      git ls-files | git checkout-index -f --stdin
      git rm -rf .
      git rm -r --force src
      git submodule foreach git reset --hard
      git submodule foreach 'git checkout .'
      git submodule deinit -f --all
      git submodule update --force
      git stash clear
      git update-ref -d refs/stash
      git worktree remove --force ../other
      git worktree remove ../other -ff
      ssh host git checkout .
      /usr/lib/git-core/git-restore .
    allow: |
      git checkout main
      git checkout -b src
      git checkout -b new origin/main
      git checkout "$BRANCH"
      git checkout -
      git switch -C main origin/main
      git read-tree HEAD
      git read-tree --reset HEAD
      git checkout-index -a
      git checkout-index -fa --prefix=/var/tmp/export/
      git rm -r src
      git rm -rf --cached .
      git rm -rfn .
      git submodule deinit lib
      git submodule update --init
      git worktree remove ../other
      git worktree add -f ../new
      git branch -D old
      git stash drop
      git restore --help
  unstaging is always allowed:
    allow: [git restore --staged ., git restore -S src, git reset, git reset -- ., git reset HEAD src, git rm --cached -r .]
  a checkpoint holds a named file of the workspace:
    allow: |
      git restore src/app.py
      git restore -SW README.md src/util.py
      git restore deleted.py 'app/[id]/page.tsx'
      git restore :/README.md
      git checkout -- README.md
      git checkout -f main -- README.md
      git checkout main src/app.py
      git rm -f README.md
    ask: |
      git -C ../other restore notes.md
      git checkout -- ../other/notes.md
      git restore docs/outside/notes.md
      git restore "$FILE"
      ssh host git restore a.py
  the repository itself stays:
    deny: |
      rm -rf .git
      rm -rf ./.git/
      rm -r src/../.git
      rm -rf .git/*
      rm -rf .[a-z]*
      rm -rf .git/objects
      rm -rf .git/refs
      rm .git/HEAD
      rm -f .git/objects/pack/pack-12ab.pack
      cd .git && rm -rf objects
      rm -rf ../other/.git
      rm -rf "$REPOSITORY/.git"
      find .git -delete
      find .git/objects -type f -delete
      find . -delete
      find . -type f -exec rm {} +
      find . -name .git -exec rm -rf {} +
      find . -name .git -type d -prune -exec rm -rf {} +
      shred -u .git/HEAD
      truncate -s 0 .git/packed-refs
      unlink .git/HEAD
      mv .git /var/tmp/old
      npx rimraf .git
      rsync -a --delete ../other/ .git/
    allow: |
      rm -f .git/index.lock
      rm .git/refs/heads/main.lock .git/HEAD.lock
      rm -rf .git/rebase-merge .git/modules/lib .git/refs/original
      rm -f .git/objects/pack/tmp_pack_a1
      find .git -name '*.lock' -delete
      find . -name '*.pyc' -delete
      find . -type d -empty -delete
      find . -path './build/*' -delete
      find . -type f -size 0 -delete
      find . -xtype l -delete
      find src -delete
      rm -rf .github/old .gitignore src
      rm -rf "$dir"
      mv a .git/info/exclude
      cp -r .git /var/tmp/copy
---
shipped: [safe-git]
checkpoints: false
as_programs: true
laws:
  without checkpoints, restoring a named file asks:
    ask: [git restore src/app.py, git checkout -- README.md, git checkout README.md, git rm -f README.md]
    allow: [git restore --staged src/app.py, git checkout main, git rm README.md]
---
shipped: [safe-git]
watched: true
laws:
  the watcher will see what an unknown path is:
    allow: |
      git restore "$FILE"
      git diff --name-only | xargs git checkout --
      git init "$dir" && cd "$dir" && git reset --hard
    deny: |
      git -C "$dir" reset --hard
      git restore "$dir/"
      git init /var/tmp/new; git reset --hard
      log=$(mktemp); cd src && git checkout .
      git clone https://example.com/a /var/tmp/new && cd /var/tmp/new && git push -f
