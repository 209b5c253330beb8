"""Sockets between Barry's processes: the bus's client, streams of frames, and relaying."""
