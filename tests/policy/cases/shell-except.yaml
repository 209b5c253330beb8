bound:
  shell:
    deny: [rm -rf, git push --force, kubectl, npm publish, deployer, manage.py]
    ask: [git push]
    except:
      - rm -rf build
      - rm -rf dist
      - git push origin scratch
      - git push --force-with-lease
      - kubectl get
      - kubectl delete pod -n dev
      - npm publish --dry-run
      - deployer status
      - deployer release --env test
      - python manage.py test
as_programs: true
laws:
  an exception lifts its own bound's deny and ask rules:
    allow: |
      rm -rf build
      rm -fr ./build/ dist
      sudo rm -rf dist
      git push -u origin scratch
      git push -f origin scratch
      git push --force-with-lease origin main
      kubectl -n prod get pods web
      kubectl get pods $NAME
      kubectl delete pod web --namespace=dev
      npm publish --dry-run ./pkg
      node /usr/lib/node_modules/npm/bin/npm-cli.js publish --dry-run
      deployer status web
      deployer release --env test
      deployer release --env=test
      ./manage.py test orders
      uv run python manage.py test
  and never more than it names:
    deny: |
      rm -rf build src
      rm -rf src build
      rm -rf build/../src
      rm -rf build2
      rm -rf build "$OTHER"
      rm -rf build; rm -rf src
      git push -f origin scratch main
      git push --force-with-lease --force
      git push --force-with-lease origin +main
      kubectl $VERB pods
      kubectl --made-up get delete pod web
      kubectl delete pod web -n prod
      kubectl delete pod web -n dev -n prod
      npm publish --dry-run=false
      npm publish --dry-run false
      npm publish --dry-run --no-dry-run
      npm publish --tag --dry-run
      deployer release test --env prod
      deployer release --env test --env prod
      python manage.py flush
    ask: |
      git push origin scratch main
      git push origin scratch:main
      git push origin "$BRANCH"
---
bound: {shell: {deny: [git push], except: [git push origin scratch]}}
watched: true
laws:
  the watcher will see whether an unknown word is excepted:
    allow: [git push origin "$BRANCH"]
    deny: [git push upstream "$BRANCH"]
---
bound: {shell: {allow: [ls], except: [rm]}}
laws:
  an exception doesn't widen an allow-list:
    deny: [rm a]
