"""`python -m barry.btui SESSION`: the terminal interface of a hosted session. It is only a client of the daemon."""
