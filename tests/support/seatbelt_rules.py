"""Evaluates a Seatbelt profile, as far as Barry's profiles need, where there is no macOS to do it.

Among the rules for one operation the last match wins. A rule for a specific operation beats any for its wildcard.
"""

import re

_TOKEN = re.compile(r'[()]|"(?:[^"\\]|\\.)*"|[^\s()]+')
_KNOWN_ON_MACOS_14 = """
    default appleevent-send lsopen job-creation signal network-outbound
    file-ioctl file-read-data file-read-xattr file-read* file-write* file-write-data file-write-unlink
""".split()


class Profile:
    def __init__(self, text):
        stack = [[]]
        for token in _TOKEN.findall(text):
            if token == "(":
                stack.append([])
            elif token == ")":
                stack[-2].append(stack.pop())
            else:
                stack[-1].append(re.sub(r"\\(.)", r"\1", token[1:-1]) if token.startswith('"') else token)
        [[version, *self._rules]] = stack
        assert version == ["version", "1"]
        assert all(it in _KNOWN_ON_MACOS_14 for rule in self._rules for it in rule[1:] if isinstance(it, str))

    def allows(self, operation, subject):
        family = operation.rpartition("-")[0] + "*"
        for name in (operation, family, "default"):
            for verdict, *words in reversed(self._rules):
                filters = [it for it in words if isinstance(it, list)]
                if name in words and (not filters or any(_matches(it, subject) for it in filters)):
                    return verdict == "allow"
        return False


def _matches(rule, subject):
    match rule:
        case ["subpath", folder]:
            return f"{subject}/".startswith(folder.rstrip("/") + "/")
        case ["literal" | "target", name]:
            return subject == name
        case ["regex", regex]:
            return bool(re.search(regex, subject))
        case ["ioctl-command", number]:
            return int(number) == subject  # a name is unbound there
        case ["remote", "unix-socket", *paths]:
            return subject.startswith("/") and all(_matches(it, subject) for it in paths)
        case ["remote", "ip", address]:
            return not subject.startswith("/") and address in ("*:*", subject)
    raise AssertionError(f"the evaluator doesn't know {rule}")
