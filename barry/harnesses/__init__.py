"""One adapter per harness: a policy to a launch plan, and the harness's native calls to a `Call`."""
