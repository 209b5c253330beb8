import subprocess

import pytest

from barry.bags.programs import check_hook_scripts
from barry.protocol.messages import Refusal

WHOLE = {
    "one command": "grep -qv DROP",
    "a variable": '#!/bin/sh\nset -eu\ncall=$(cat)\ncase "$call" in\n  *DROP*) exit 1 ;;\nesac\n',
    "a function": 'WORD="DROP"\ncheck() {\n  grep -qv "$WORD"\n}\n\ncheck\n',
    "a variable before a command": "LC_ALL=C grep -qv DROP\n",
    "a substitution that is tested": "found=$(grep DROP) && exit $(echo 1)\n",
}


def consents(script):
    return not subprocess.run(["sh", script], input=b"DROP\n", capture_output=True).returncode


@pytest.mark.parametrize("text", WHOLE.values(), ids=list(WHOLE))
def test_a_whole_script_runs_and_none_of_its_first_lines_alone_can_consent(tmp_path, text):
    (script := tmp_path / "check.sh").write_text(text)
    check_hook_scripts(tmp_path, "before-tool", "check.sh")
    assert not consents(script)
    lines = text.splitlines(keepends=True)
    for count in range(len(lines)):
        script.write_text("".join(lines[:count]))
        if consents(script):
            with pytest.raises(Refusal, match=r"check\.sh .*Restore it"):
                check_hook_scripts(tmp_path, "before-tool", "check.sh")


def test_a_data_file_may_be_empty_and_so_may_a_hook_that_cannot_deny(tmp_path):
    for name in ("words.txt", "log.sh"):
        (tmp_path / name).touch()
    check_hook_scripts(tmp_path, "before-tool", "grep -qvf words.txt")
    check_hook_scripts(tmp_path, "after-tool", "log.sh")
    with pytest.raises(Refusal, match="is empty"):
        check_hook_scripts(tmp_path, "session-start", "log.sh")
