"""What a session may do: `resolve` makes a `Policy`, and `decide` holds a `Call` to it."""
