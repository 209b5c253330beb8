"""Finds the secrets in a variable or a file, so that each can be given a stand-in. Nothing here does I/O.

recognition  tells a secret from a setting, in one value
env_files    env files, as people save them
formats      which format a file has, and the formats of credential files
guard        stops the commands that would print a real credential
"""
