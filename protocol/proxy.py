"""The address of `egress.proxy`. Sessions reach it through their own listening sockets, and never by message."""

ADDRESS = "egress.proxy"
