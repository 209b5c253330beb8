"""The programs through which a harness reaches its session's sockets.

They run as `python -IS <file> <socket>`, so each is one file that uses only the standard library.
"""
