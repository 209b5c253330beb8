"""What the daemon's process needs apart from any one service: authentication, logs, sockets and its own control."""
