"""Where secret values come from, and how they are kept out of what Barry relays and stores."""
