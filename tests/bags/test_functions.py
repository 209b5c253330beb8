"""A Python function as a tool."""

import io

import pytest

from barry import ReadPath, tool
from barry.bags.functions import PythonTool


def takes_a_stream(stream: io.StringIO): ...
def hides_a_path(files: dict[str, ReadPath]): ...
def takes_anything(**options: str): ...


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (takes_a_stream, "can't take a `StringIO`"),
        (hides_a_path, "`files` must be one kind of path"),
        (takes_anything, "`options` must be a plain named parameter"),
    ],
)
def test_a_signature_that_cannot_be_served_says_why(function, cause):
    with pytest.raises(TypeError, match=cause):
        PythonTool(tool(function)).describe()
