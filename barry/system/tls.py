"""The certificates that Barry's own HTTP clients trust."""

import functools
import os
import ssl

import certifi
import truststore


@functools.cache
def trusted_context() -> ssl.SSLContext:
    """Trusts the system's store, which has a company's own authority, and certifi's for a system that has no store."""
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not (os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")):
        context.load_verify_locations(certifi.where())
    return context
