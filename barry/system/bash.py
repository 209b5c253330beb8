"""The command line that runs a text with bash, however long the text is."""

# Linux takes 128 KiB in one argument, and a character takes up to four bytes.
_CHARACTERS_PER_ARGUMENT = 32_000


def bash_command(script: str) -> list[str]:
    """As `bash -c SCRIPT`. A script that is too long for one argument goes in several, which bash joins again.

    A file or a pipe would not do: the disk may be full, and only the standard streams are passed into a sandbox.
    """
    if len(script.encode(errors="replace")) <= 4 * _CHARACTERS_PER_ARGUMENT:
        return ["bash", "-c", script]
    parts = [script[at : at + _CHARACTERS_PER_ARGUMENT] for at in range(0, len(script), _CHARACTERS_PER_ARGUMENT)]
    joined = "".join(f"${{{number}}}" for number in range(1, len(parts) + 1))
    # `set --` hides the parts from the script. It shares the first line, so that errors give the script's line numbers.
    return ["bash", "-c", f'eval "set --; {joined}"', "bash", *parts]
