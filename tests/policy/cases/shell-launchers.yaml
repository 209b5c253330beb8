bound:
  shell:
    deny: [prisma migrate reset, manage.py flush, artisan db:wipe, rails db:drop, npm publish, goose reset, wipe.js,
      sqlx database drop, python tools/purge.py --all, twine upload, terraform destroy, git push --force]
as_programs: true
laws:
  by a package runner or a task runner:
    deny: |
      npx prisma migrate reset
      npx -y prisma@5.1 migrate reset
      npx --made-up value prisma migrate reset
      npm exec -- prisma migrate reset
      npm exec git -- push --force
      npm run prisma -- migrate reset
      pnpm prisma migrate reset --force
      pnpm --filter db prisma migrate reset
      pnpm -w prisma migrate reset
      pnpm run prisma migrate reset
      pnpm exec prisma migrate reset
      pnpm dlx prisma migrate reset
      pnpm dotenv -e settings -- prisma migrate reset
      yarn prisma migrate reset
      yarn run prisma migrate reset
      yarn workspace db prisma migrate reset
      yarn workspaces foreach -A exec prisma migrate reset
      bun prisma migrate reset
      bun x prisma migrate reset
      bunx --bun prisma migrate reset
      deno run -A npm:prisma@6 migrate reset
      corepack pnpm@9 prisma migrate reset
      lerna exec -- prisma migrate reset
      volta run --node 20 npm publish
      nvm exec 20 npm publish
      concurrently 'npm test' 'prisma migrate reset'
      cross-env A=1 prisma migrate reset
      dotenv run -- python manage.py flush
      dotenvx run -- prisma migrate reset
      doppler run -- prisma migrate reset
      aws-vault exec prod -- terraform destroy
      uv run manage.py flush
      uv run --made-up value python manage.py flush
      uvx 'twine>=5' upload a
      poetry run python manage.py flush
      pipenv run ./manage.py flush
      pdm run manage.py flush
      hatch run dev:twine upload a
      conda run -n app python manage.py flush
      pyenv exec twine upload a
      bundle exec rails db:drop
      bundle exec spring rails db:drop
      go run github.com/pressly/goose/v3/cmd/goose@latest reset
      go run -tags pg ./cmd/goose reset
      go tool goose reset
      cargo sqlx database drop
      cargo +nightly sqlx database drop
      cargo-sqlx sqlx database drop
      cargo run --bin goose -- reset
      mise exec node@20 -- npm publish
      mise x -c 'npm publish'
      direnv exec . prisma migrate reset
      nix develop -c terraform destroy
      nix run nixpkgs#terraform -- destroy
      docker compose run --rm web python manage.py flush
      docker compose exec -T web pnpm prisma migrate reset
      docker-compose run web bin/rails db:drop
      docker container exec web php artisan db:wipe
      docker run --rm hashicorp/terraform:1.9 destroy
      docker run --entrypoint terraform tools destroy
      heroku run rails db:drop
    allow: |
      pnpm prisma migrate status
      pnpm add prisma migrate reset
      pnpm why prisma migrate reset
      yarn test prisma migrate reset
      npm run test -- prisma migrate reset
      go run ./cmd/server goose reset
      go test ./goose reset
      cargo test sqlx database drop
      docker run app echo terraform destroy
  by its path in a package:
    deny: |
      node_modules/.bin/prisma migrate reset
      node node_modules/.bin/prisma migrate reset
      node node_modules/prisma/build/index.js migrate reset
      /app/node_modules/.pnpm/prisma@5.1.0/node_modules/prisma/build/index.js migrate reset
      node /usr/bin/npm publish
      env node /usr/bin/npm publish
      node /usr/lib/node_modules/npm/bin/npm-cli.js publish
      node /usr/lib/node_modules/npm/bin/npx-cli.js prisma migrate reset
      node .yarn/releases/yarn-4.1.0.cjs prisma migrate reset
      node /opt/pnpm/bin/pnpm.cjs prisma migrate reset
      python /venv/lib/site-packages/twine/__main__.py upload a
      /usr/lib/git-core/git-push --force
    allow: |
      node node_modules/jest/bin/jest.js prisma migrate reset
      cat node_modules/prisma/build/index.js migrate reset
  as an interpreter's script or module:
    deny: |
      python manage.py flush
      python3.12 -u -W ignore app/manage.py flush --noinput
      ./manage.py flush
      python -m manage flush
      python -m twine upload a
      /venv/bin/python /venv/bin/twine upload a
      coverage run manage.py flush
      python -m pdb manage.py flush
      php artisan db:wipe
      php8.2 -d memory_limit=1G artisan db:wipe
      vendor/bin/sail artisan db:wipe
      ruby bin/rails db:drop
      ruby -I lib -S rails db:drop
      node wipe.js
      node --max-old-space-size 4096 scripts/wipe.js
      node -r dotenv/config wipe.js
      bun run wipe.js
      deno run -A wipe.js
      python tools/purge.py --all
      tools/purge.py --all
      uv run tools/purge.py --all
    allow: |
      python manage.py test flush
      python lint.py manage.py flush
      python -c 'print(1)' manage.py flush
      node -e 1 wipe.js
      node build.js wipe.js
      ruby -e 1 rails db:drop
      python tools/purge.py
---
bound: {shell: {allow: [pnpm, python manage.py test, node, go run, corepack, prisma]}}
laws:
  an allow-list doesn't see these guesses:
    allow: [pnpm vitest, pnpm run build, python manage.py test, node a.js, go run ./cmd/a, corepack yarn add a]
    deny: [yarn prisma generate, manage.py test, ./manage.py test, node_modules/prisma/build/index.js, python a.py]
---
shipped: [no-network, workspace-only]
laws:
  nor do rules on files and hosts:
    allow: [pnpm curl example.com, go run ./cmd/touch /etc/hosts]
