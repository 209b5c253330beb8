"""The code that several commands share: options, output, the connection to the daemon, and common steps."""
