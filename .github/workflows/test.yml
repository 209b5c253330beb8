name: test
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read

jobs:
  ubuntu:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the upgrade tests install the last release from the history
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - uses: mamba-org/setup-micromamba@v2
      - name: Allow user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Test, as root since some tests make users
        run: sudo --preserve-env env "PATH=$PATH" .ci/run

  macos:
    runs-on: macos-15
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.14"
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: brew install tmux
      - name: Test
        run: env -u CI make test # the tests that need Linux skip here, and with CI set a skip fails
      - name: Try each real harness in the real sandbox
        if: ${{ !cancelled() }}
        run: PATH="$PWD/.tools/node_modules/.bin:$PATH" .venv/bin/barry doctor --harnesses
