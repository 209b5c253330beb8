"""The vault: a process of its own, which `barry setup --system` moves to an OS user of its own."""
