"""From a request to start a session to all that is settled before it starts: its policy, sandbox and harness."""
