"""Unix sockets between Barry's processes: the bus's client, its framing, and relaying."""
