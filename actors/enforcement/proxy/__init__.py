"""`egress.proxy`: the only way out of a sandbox whose policy has a network rule.

actor           accepts each session's connections, and tells HTTP from SOCKS
http            CONNECT, and plain HTTP with each request judged
socks           SOCKS5
egress          judges a destination, records the decision, and dials the address that it judged
upstream_proxy  the proxy that the user's own environment names, if any
"""
