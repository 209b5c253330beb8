bound:
  shell:
    allow: [git, ls, grep, npm test, npm run lint, uv run pytest, python, ./gradlew build, make -n]
laws:
  only what is listed runs:
    allow: |
      git status && ls -la | grep x
      npm test -- --watch=false
      npm t
      npm --silent run lint
      uv run pytest -q tests
      python -m pytest
      ./gradlew build
      make --dry-run all
      /usr/bin/git log
    deny: |
      npm install
      npm run build
      npm --made-up test install
      npm "$SCRIPT"
      uv run python3.0.sh
      uv run rm x
      make all
      ls $(cat list)
      git status; cat x
      ls | xargs rm
  the harmless needs no entry:
    allow: |
      cd src && ls
      test -d x || echo missing; true
      [ -f x ] && printf ok
      timeout 60 npm test
      env CI=1 npm test
      bash -c 'git status'
      A=1; export B=2
      for f in a b; do ls "$f"; done
    deny: |
      sudo ls
      env
      bash script.sh
      source script.sh
      ./echo
      timeout 60 rm x
  nothing may change what runs:
    deny: |
      ./git status
      /tmp/ls
      tools/gradlew build
      PATH=/tmp ls
      PATH=/tmp:$PATH; ls
      export LD_PRELOAD=x.so; ls
      env GIT_PAGER=ls git log
      for PATH in /tmp; do ls; done
      read PATH; ls
      git -c core.fsmonitor=x status
      git --exec-path=/tmp status
      git fetch --upload-pack=x
      NODE_OPTIONS='-r x' npm test
      ls() { rm x; }; ls
    allow: |
      CI=1 LANG=C npm test
      git -C app -c color.ui=false status
