"""The shapes in which the targets take their bytes."""


def text_of(data):
    return data.decode(errors="replace")


def two_parts(data):
    first, _, rest = text_of(data).partition("\n")
    return first, rest


def bytewise(data):
    """A long input goes in a hundred pieces."""
    size = 1 + len(data) // 100
    return [data[start : start + size] for start in range(0, len(data), size)]
