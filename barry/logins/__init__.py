"""Logs a sandboxed harness in to its model's cloud from outside, so that the credentials never enter the sandbox.

providers  where each cloud's requests go, and the credential for each
relay      the process, which the harness takes for its model's server
"""

CHECK = "/check-login"
"""A path for which the relay only gets the credential, and sends nothing on."""
