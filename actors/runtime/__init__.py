"""Supervised actors and the bus between them, on trio. Nothing here knows what Barry's actors do.

- An **actor** owns its state and handles the messages in its bounded **mailbox** one at a time.
- A process's **router** maps each address to a mailbox, or to a **link** to another process.
- The **bus** is the Unix socket at which outside clients get a link, in exchange for a credential.
- A **supervisor** starts actors in order, restarts them by OTP's rules, and stops them in reverse.
"""
