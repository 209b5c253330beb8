"""Every message that crosses Barry's bus, one module per actor, and the framing. No I/O."""
