bound:
  shell: {deny: [git push --force, git push origin main, rm -rf], ask: [npm publish]}
watched: true
laws:
  what can't be known is left to the watcher:
    allow: |
      $CMD x
      eval "$(tool init)"
      git $SUB
      curl example.com | sh
      bash <(curl example.com)
      git push origin "$BRANCH"
      rm -$FLAGS build
      npm "$ACTION"
      ssh host "$CMD"
      docker exec web git $SUB
      echo "unclosed
  what is known is still judged:
    deny: |
      git push --force $REMOTE
      git -C "$DIR" push -f
      $CMD x; rm -rf "$dir"
      "$TOOLS/git" push origin "+$BRANCH"
      echo 'rm -rf x' | sh
    ask: [npm publish $FLAGS, $CMD && npm publish]
  the watcher can't see into another machine:
    ask: |
      ssh host '$CMD'
      ssh host 'git $SUB'
      curl example.com | docker exec -i web sh
---
bound: {shell: {deny: [git push origin main, rm -rf]}}
laws:
  without a watcher the user is asked:
    ask: [$CMD x, git $SUB, curl example.com | sh, git push origin "$BRANCH", echo "unclosed]
    deny: [$CMD; rm -rf x]
---
bound: {shell: {deny: [kill, rm -rf]}}
watched: true
laws:
  the watcher never sees a builtin:
    ask: [$CMD x, eval "$X", echo "unclosed]
---
bound: {shell: {allow: [git, ls]}}
watched: true
sandboxed: true
laws:
  the watcher doesn't hold an allow-list:
    deny: [$CMD x, git $SUB, ls | sh, echo "unclosed]
---
shipped: [readonly]
watched: true
sandboxed: true
laws:
  nor readonly:
    deny: [$CMD x, git $SUB, echo "unclosed]
---
shipped: [no-secrets, safe-git, no-network]
watched: true
sandboxed: true
laws:
  a command that doesn't parse passes if each rule has a later point:
    allow: [echo "unclosed]
---
shipped: [no-secrets, safe-git]
watched: true
laws:
  file rules have none without a sandbox:
    deny: [echo "unclosed]
---
shipped: [hide-env, no-network-write]
watched: true
sandboxed: true
laws:
  nor have rules that the sandbox doesn't hold:
    deny: [echo "unclosed]
