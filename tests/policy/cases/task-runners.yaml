bound:
  shell:
    deny: [make deploy, just deploy, mvn verify, gradle release, npm run deploy, npm publish]
attended: false
laws:
  a target matches in any place:
    deny: |
      make ENV=prod deploy
      make build deploy
      make -j 4 deploy test
      just build deploy
      mvn clean verify
      ./gradlew build release
    allow: |
      make build ENV=deploy
      make -C deploy build
      ./gradlew build -x release
  npm's workspace is no script:
    deny: |
      npm run -w web deploy
      npm --workspace web run deploy
    allow: |
      npm run -w deploy test
  npm takes the start of a subcommand:
    deny: |
      npm pub
