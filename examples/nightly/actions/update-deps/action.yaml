name: update-deps
description: Update this project's dependencies on a new branch, and open a pull request for them.
context: none
timeout: 20m
budget: {usd: 5}
requires:
  tools: [Bash, create_pull_request]
  bins: [git]
prompt: |
  Update the dependencies to their newest compatible versions, and run the tests.
  Commit on the current branch, push it to `origin`, and open one pull request with create_pull_request.
output_schema:
  type: object
  properties:
    pull_request: {type: integer}
  required: [pull_request]
validate:
  command: git -C "$BARRY_WORKSPACE" diff --quiet HEAD
