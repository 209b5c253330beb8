"""A command may be longer than the 128 KiB that Linux takes in one argument."""

import pytest

from tests.support.mcp_session import mcp_session
from tests.support.runs import add_script, run_of
from tests.support.world import eventually

LINE = "café 😀 $HOME `date` \\n \"double\" 'single' ${1} !!\n"


def text_of(size):
    return LINE * (size // len(LINE.encode()))


def heredoc(size, name):
    return f"cat > draft <<'END'\n{text_of(size)}END\nmv draft {name}"


@pytest.mark.parametrize("is_sandboxed", [False, True])
async def test_bash_takes_a_command_of_up_to_1_mib(world, request, is_sandboxed):
    if is_sandboxed:
        request.getfixturevalue("sandbox")
    bounds = ["--bound", "no-secrets", "--bound", "safe-git", "--bound", "workspace-only"] * is_sandboxed
    most = (1 << 20) - 100
    async with mcp_session(world, *bounds) as tools:
        for size in (144_000, most):
            answer = await tools.call("bash", command=heredoc(size, "made") + '; cat; echo "$0 $#"; exit 3')
            assert answer == ("bash 0\n\n[exit status 3]", True)
            assert (world.workspace / "made").read_text() == text_of(size)
        await tools.call("bash", command=heredoc(most, "later"), background=True)
        eventually((world.workspace / "later").exists)
        assert (world.workspace / "later").read_text() == text_of(most)
        assert "1 MiB" in (await tools.call("bash", command=heredoc(most + 200, "refused"))).text
        assert "NUL" in (await tools.call("bash", command="touch refused \0")).text
        assert not (world.workspace / "refused").exists()
        first_process = await tools.call("bash", command="cat /proc/1/cmdline")
        assert ("sandbox_init.py" in first_process.text) == is_sandboxed


@pytest.mark.parametrize("bounds", [(), ("workspace-only",)])
def test_an_actions_check_may_be_long(world, sandbox, bounds):
    command = f'cd "$BARRY_WORKSPACE"\n{heredoc(144_000, "made")}'
    block = "".join(f"    {line}\n" for line in command.splitlines())
    add_script(world.bag("ops"), "checked", "true", f"validate:\n  command: |\n{block}")
    world.identity("bags: [ops]")
    world.run("up")
    assert run_of(world, "checked", bounds=bounds).error is None
    assert (world.workspace / "made").read_text() == text_of(144_000)
