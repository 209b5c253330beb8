shipped: [ask-irreversible]
as_programs: true
laws:
  publishing:
    ask: |
      npm publish --access public
      goreleaser --clean
      goreleaser release --skip=sign
      cargo ws publish
      wasm-pack publish
      docker compose build --push
      docker buildx build -o type=registry .
      curl -X PUT https://api.github.com/repos/a/b/pulls/1/merge
      npm -w web publish
      npm unpublish a@1
      npm publish --dry-run=false
      pnpm -r publish --no-git-checks
      yarn publish
      yarn publish --dry-run
      yarn npm publish
      yarn workspaces foreach -A npm publish
      bun publish
      npx lerna publish
      pnpm changeset publish
      npx semantic-release
      npx @vscode/vsce publish
      python -m twine upload dist/a.whl
      uvx twine upload dist/a.whl
      uv publish
      poetry publish --build
      python setup.py sdist upload
      cargo +stable publish -p a
      cargo yank --version 1.0.0
      cargo release patch --execute
      goreleaser release --clean
      gem push a.gem
      npx np
      bundle exec rake release
      ./mvnw clean package -B deploy
      mvn --batch-mode deploy
      ./gradlew clean :lib:publish
      gradle publishAllPublicationsToSonatypeRepository
      dotnet nuget push a.nupkg
      docker push ghcr.io/a/b
      docker buildx build --push -t a .
      docker buildx build --push=false --push -t a .
      docker buildx build --push --push=false -t a .
      docker buildx build --push=$PUSH -t a .
      docker compose down --volumes=false -v
      podman push a
      helm push a.tgz oci://example.com/charts
    allow: |
      goreleaser check
      goreleaser release --skip=publish,sign
      release-it --changelog
      npm publish --dry-run
      npm publish --help
      npm publish -h
      npm help publish
      npm pack
      npx release-it -d
      npm run publish-docs
      npm view publish
      pnpm publish --dry-run
      yarn npm publish --dry-run
      npx semantic-release --dry-run
      twine check dist/a.whl
      uv publish --dry-run
      cargo publish -n
      cargo release patch
      goreleaser release --snapshot
      mvn clean install -Ddeploy
      ./gradlew publishToMavenLocal
      docker buildx build -t a .
      docker buildx build --push=false -t a .
      docker compose down --volumes=false
      terraform apply -destroy=false
      docker pull a
  repositories, releases and pull requests:
    ask: |
      gh repo delete a/b --yes
      gh release delete v1
      gh -R a/b pr merge 1 --auto
      gh api -X DELETE repos/a/b
      gh api --method=DELETE /repos/a/b/releases/1
      gh api repos/a/b/pulls/1/merge -X PUT
      gh api graphql -f query='mutation { mergePullRequest(input: {}) { clientMutationId } }'
      glab mr merge 1
      curl -sX DELETE https://api.github.com/repos/a/b
      glab repo delete a/b
      glab api --method DELETE projects/1
    allow: |
      gh pr merge --help
      gh pr merge --disable-auto 3
      curl https://api.github.com/repos/a/b
      gh pr view 1 --json mergeable
      gh pr create --title merge --body 'gh repo delete'
      gh release view v1
      gh api repos/a/b/pulls/1/merge
      gh api -X DELETE repos/a/b/issues/1/labels/bug
      glab mr view 1
      git merge main
  clouds and clusters:
    ask: |
      terraform destroy
      tofu -chdir=infra apply -destroy -auto-approve
      terragrunt run-all destroy
      pulumi destroy --yes
      pulumi -s prod down
      npx aws-cdk destroy
      npx sls remove
      aws ec2 terminate-instances --instance-ids i-1
      aws --profile prod rds delete-db-instance --db-instance-identifier a
      aws lambda delete-function --function-name get-user
      aws s3 rb s3://a --force
      aws s3 sync . s3://a --delete
      gcloud compute instances delete web --zone a
      gcloud --quiet sql instances delete db
      gsutil -m rm -r gs://a
      az group delete -n a --yes
      kubectl -n prod delete deployment web
      kubectl delete -f a.yaml --dry-run=none
      helm delete web
      fly apps destroy web
      flyctl volumes destroy v
      heroku apps:destroy -a web
      heroku pg:reset
      vercel rm web
      vercel project rm web
      npx wrangler d1 delete a
      npx firebase-tools firestore:delete --all-collections
    allow: |
      terraform plan -destroy
      terraform destroy -help
      terraform state list
      pulumi destroy --preview-only
      pulumi preview
      cdk diff
      aws ec2 describe-instances
      aws ec2 terminate-instances --dry-run --instance-ids i-1
      aws ec2 terminate-instances help
      aws s3 rm s3://a/b --dryrun
      aws s3 cp delete-me.txt s3://a
      aws logs filter-log-events --filter-pattern delete-order
      gcloud compute instances list
      gcloud compute instances delete --help
      az group list
      kubectl get pods
      kubectl delete pod a --dry-run=server
      kubectl auth can-i delete pods
      helm uninstall web --dry-run
      heroku logs
      vercel env ls
  databases:
    ask: |
      dropdb -h db shop
      sudo -u postgres dropdb shop
      psql -c 'DROP DATABASE shop'
      psql shop -Atc 'begin; truncate orders; commit'
      psql --command='delete from orders'
      psql -c "DROP TABLE $NAME"
      echo 'drop schema public cascade;' | psql shop
      psql shop <<< '/* reset */ DROP   TABLE a'
      docker compose exec db psql -c 'DROP DATABASE shop'
      echo 'DROP DATABASE shop' | docker exec -i db psql
      mariadb -u root -e 'DROP DATABASE shop'
      mysqladmin -u root drop shop
      redis-cli FLUSHALL
      redis-cli -h db -n 2 flushdb async
      mongosh shop --eval 'db.dropDatabase()'
      diesel database drop
      goose down-to 0
      migrate -path db down -all
      wrangler d1 execute a --remote --command 'drop table a'
      fly volumes delete v
      gsutil -m rsync -d -r a gs://a
      npx prisma migrate reset --force
      yarn prisma db push --force-reset
      python manage.py flush --noinput
      python manage.py migrate orders zero
      python -m django flush
      alembic -c a.ini downgrade base
      bin/rails db:drop db:create
      bundle exec rake db:create db:reset
      php artisan migrate:fresh --seed
      php bin/console doctrine:database:drop --force
      mix ecto.reset
      dotnet ef database drop
      cargo sqlx database reset
      migrate -path db -database url drop
      npx supabase db reset
    allow: |
      dropdb --help
      psql -c 'select * from drops'
      psql -c "insert into log values ('a; drop table b')"
      psql -c 'delete from orders where id = 1'
      psql -c 'drop index a'
      psql -c "$QUERY"
      psql -f schema.sql
      mysql -e 'select truncate(1.5, 0)'
      redis-cli get flushall
      mongosh --eval 'db.orders.find()'
      goose down-to 20240101
      npx prisma migrate dev
      npx prisma migrate reset --help
      python manage.py migrate
      bin/rails db:migrate
      php artisan migrate:fresh --help
      supabase db diff
      grep -rn 'DROP TABLE' src
  volumes:
    ask: |
      docker volume prune -f
      docker volume remove data
      docker system prune -a --volumes
      docker compose -f a.yml down -v
      docker-compose down --volumes
      podman volume rm data
      podman system reset
    allow: |
      docker volume ls
      docker system prune -f
      docker compose down
      docker compose --dry-run down -v
      docker run -v data:/data app
  a tool's own way to rehearse or to read:
    ask: |
      gh pr close 3 -d
      nx release publish
      npx drizzle-kit push --force
      kind delete cluster
      minikube delete
      goreleaser release --skip=sign
      ./gradlew help publish
    allow: |
      gh pr close 3
      npx drizzle-kit push
      terraform state rm -dry-run x
      rclone delete -n x:y
      python manage.py migrate app zero --plan
      alembic downgrade base --sql
      goreleaser release --skip=publish
      rails -T db:drop
      ./gradlew help --task publish
      aws logs tail delete-user
