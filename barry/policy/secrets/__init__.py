"""Finds the secrets in a variable or a file, so that each can be given a stand-in. Nothing here does I/O.

recognition     tells a secret from a setting, in one value
names           what a name says of its value
well_known      the services whose keys are known by name, and their hosts
structures      JSON, and the lists and tables of YAML and TOML
env_files       env files, as people save them
settings_files  INI, TOML and plain YAML
git_settings    the logins in git's own settings
formats         which format a file has, and the other formats of credential files
guard           stops the commands that would print a real credential
"""
