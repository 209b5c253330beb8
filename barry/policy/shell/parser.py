"""Bash's grammar, by recursive descent.

A general-purpose grammar would do for highlighting, but a guard must see every command that bash runs and
accept every line that bash accepts, heredocs and `${...}` operands included. This parser reads those two in the
same pass as everything else.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from barry.policy.shell import syntax
from barry.policy.shell.limits import deeper
from barry.policy.shell.scanner import Scanner, ShellSyntaxError, skip
from barry.policy.shell.syntax import Assignment, Node, Redirect, Word

_WORD_END = r"(?=(?>(?:\\\n)*)(?:[ \t\n;&|()<>]|\Z))"
_BLANKS = re.compile(r"(?>(?:[ \t]++|\\\n)*)(?:#[^\n]*+)?")
_KEYWORD = re.compile(
    r"(?:if|then|elif|else|fi|for|select|while|until|do|done|case|esac|function|coproc|time|\{|\}|\[\[|!)"
    + _WORD_END
    + r"|\("
)
_BLOCK_END = re.compile(rf"(?:then|elif|else|fi|do|done|esac|\}}){_WORD_END}|\)|;;|;&|\Z")
_PLAIN_WORDS = re.compile(r"(?>(?:[\w./:@%+,=^-]++(?:[ \t]++|(?=[\n;&|)]|\Z)))+)", re.ASCII)
_ONLY_PLAIN_WORDS = re.compile(r"[\w./-]++(?: [\w./:@%+,=^ -]*+)?", re.ASCII)
_ASSIGNMENT = re.compile(r"([A-Za-z_](?>(?:\w|\\\n)*))(?:(\+?=)|\[(?=[^\n=]{0,200}\]\+?=))", re.ASCII)
_REDIRECT = re.compile(r"([0-9]++|\{\w++\})?(<<<|<<-|<<|<>|<&|>&|>>|>\||[<>](?!\())|&>>?")
_EMPTY_PARENTHESES = re.compile(r"[ \t]*\([ \t]*\)")
_TIME_OPTIONS = re.compile(r"(?:[ \t]+(?:-p|--)(?=[ \t]))*")
_TIME_PROGRAM = re.compile(r"time[ \t]+-(?![p-][ \t])")
_COPROC_NAME = re.compile(r"[ \t]+\w+(?=[ \t]+(?:[({]|(?:while|until|for|if|case)\s))")
_IN = re.compile("in" + _WORD_END)
_TEST_END = re.compile(r"\]\]" + _WORD_END)
_ARM_END = re.compile(r";;&?|;&")
_DELIMITER_QUOTES = re.compile(r"""\\(.)|\$?'([^']*)'|\$?"([^"]*)\"""", re.DOTALL)
_LINE = re.compile(r"[^\n]*+")
_CONTINUED_LINE = re.compile(r"(?>(?:[^\n\\]++|\\.?)*)", re.DOTALL)
_DECLARERS = ("declare", "export", "local", "readonly", "typeset")
_COMMAND_ENDS = ("", "\n", ";", "|", ")")


class _Heredoc(NamedTuple):
    redirect: Redirect
    delimiter: str
    literal: bool


def parse(source: str, depth: int = 0) -> tuple[Node, str | None]:
    """The tree, and any syntax error. Bash runs what comes before an error, so the tree holds that much."""
    if _ONLY_PLAIN_WORDS.fullmatch(source) and not source.startswith(_DECLARERS) and not _KEYWORD.match(source):
        return syntax.Simple(source.rstrip(), [], list(source.split()), [], []), None
    commands: list[Node] = []
    try:
        _Parser(source, depth).parse_all(commands)
    except ShellSyntaxError as error:
        return syntax.Block(commands), str(error)
    return _joined(commands), None


def _joined(commands: list[Node]) -> Node:
    return commands[0] if len(commands) == 1 else syntax.Block(commands)


class _Parser(Scanner):
    def __init__(self, source: str, depth: int) -> None:
        super().__init__(source, depth)
        self._heredocs: list[_Heredoc] = []
        self._in_substitution = False

    def parse_all(self, commands: list[Node]) -> Node:
        tree = self._block(commands)
        if self.pos < len(self.source):
            raise self._unexpected()
        return tree

    def embedded(self, source: str) -> Node:
        return _Parser(source, deeper(self.depth)).parse_all([])

    def substitution(self) -> Node:
        outer = self.depth, self._heredocs, self._in_substitution
        self.depth, self._heredocs, self._in_substitution = deeper(self.depth), [], True
        body = self._block_until(")")
        unread = self._heredocs
        self.depth, self._heredocs, self._in_substitution = outer
        self._heredocs += unread
        return body

    # Tokens

    def _peek(self) -> str:
        """Skip blanks and comments, and return the next character."""
        char = self.source[self.pos : self.pos + 1]
        if char and char in " \t\\#":
            self.pos = skip(_BLANKS, self.source, self.pos)
            return self.source[self.pos : self.pos + 1]
        return char

    def _skip_lines(self) -> None:
        while self._peek() == "\n":
            self.pos += 1
            for heredoc in self._heredocs:
                self._read_heredoc(heredoc)
            self._heredocs.clear()

    def _take(self, token: str) -> bool:
        is_next = self.source.startswith(token, self.pos)
        if is_next:
            self.pos += len(token)
        return is_next

    def _expect(self, token: str) -> None:
        if not self._take(token):
            raise self._unexpected() if self._peek() else self.error(f"a `{token}` is missing")

    def _take_keyword(self, keyword: str) -> bool:
        match = _KEYWORD.match(self.source, self.pos)
        return match is not None and match[0] == keyword and self._take(keyword)

    def _required_word(self) -> Word:
        self._peek()
        word = self.word()
        if word is None:
            raise self._unexpected()
        return word

    def _name(self) -> str:
        self._peek()
        start = self.pos
        self._required_word()
        return self.source[start : self.pos]

    def _unexpected(self) -> ShellSyntaxError:
        rest = self.source[self.pos : self.pos + 20].partition("\n")[0]
        return self.error(f"`{rest}` is unexpected" if rest else "the command ends too soon")

    # Lists

    def _block(self, commands: list[Node]) -> Node:
        source = self.source
        while True:
            self._skip_lines()
            if _BLOCK_END.match(source, self.pos):
                return _joined(commands)
            command = self._chain()
            char = self._peek()
            commands.append(syntax.Subshell(command) if char == "&" else command)
            if char == "&" or (char == ";" and not _ARM_END.match(source, self.pos)):
                self.pos += 1
            elif char != "\n":
                return _joined(commands)

    def _block_until(self, closer: str) -> Node:
        body = self._block([])
        self._expect(closer)
        return body

    def _chain(self) -> Node:
        first = self._pipeline()
        rest = []
        while (operator := self.source[self.pos : self.pos + 2]) in ("&&", "||"):
            self.pos += 2
            self._skip_lines()
            rest.append((operator, self._pipeline()))
        return syntax.Chain(first, rest) if rest else first

    def _pipeline(self) -> Node:
        source = self.source
        negated = False
        while source.startswith(("!", "time"), self.pos):
            if self._take_keyword("!"):
                negated = not negated
            elif not _TIME_PROGRAM.match(source, self.pos) and self._take_keyword("time"):
                self.pos = skip(_TIME_OPTIONS, source, self.pos)
            else:
                break
            if self._peek() in _COMMAND_ENDS:
                return syntax.Block([])
        commands = [self._command()]
        while self._peek() == "|" and not source.startswith("||", self.pos):
            self.pos += 2 if source.startswith("|&", self.pos) else 1
            self._skip_lines()
            commands.append(self._command())
        pipeline = commands[0] if len(commands) == 1 else syntax.Pipeline(commands)
        return syntax.Negation(pipeline) if negated else pipeline

    # Commands

    def _command(self) -> Node:
        keyword = _KEYWORD.match(self.source, self.pos)
        if not keyword or keyword[0] == "time":
            return self._simple()
        if keyword[0] == "function":
            self.pos = keyword.end()
            return self._function(self._name())
        if keyword[0] not in _COMPOUNDS:
            raise self._unexpected()
        outer, self.depth = self.depth, deeper(self.depth)
        body: Node
        if arithmetic := self.arithmetic():
            body = syntax.Expression([(arithmetic,)])
        else:
            self.pos = keyword.end()
            body = _COMPOUNDS[keyword[0]](self)
        self.depth = outer
        redirects = []
        while self._peek() and (match := _REDIRECT.match(self.source, self.pos)):
            redirects.append(self._redirect(match))
        return syntax.Compound(body, redirects)

    def _simple(self) -> Node:
        source, start = self.source, self.pos
        command = syntax.Simple("", [], [], [], [])
        words = command.words
        assignments: list[Assignment] | None = command.assignments
        end = start
        while (char := self._peek()) not in _COMMAND_ENDS:
            if assignments is not None and (match := _ASSIGNMENT.match(source, self.pos)):
                assignments.append(self._assignment(match))
            elif not self._may_declare(words) and (match := _PLAIN_WORDS.match(source, self.pos)):
                self.pos = match.end()
                words += match[0].split()
                assignments = None
            elif match := _REDIRECT.match(source, self.pos):
                command.redirects.append(self._redirect(match))
            elif char == "&":
                break
            elif char == "(" and len(words) == 1 and _EMPTY_PARENTHESES.match(source, self.pos):
                return self._function(source[start:end].strip())
            else:
                words.append(self._required_word())
                assignments = command.declarations if words[0] in _DECLARERS else None
            end = self.pos
        if end == start:
            raise self._unexpected()
        command.text = source[start:end].rstrip()
        return command

    def _may_declare(self, words: list[Word]) -> bool:
        """The arguments of `export` and its kin are read one by one, since any may be an assignment."""
        return words[0] in _DECLARERS if words else self.source.startswith(_DECLARERS, self.pos)

    def _assignment(self, match: re.Match[str]) -> Assignment:
        self.pos = match.end()
        name, appends, subscript = match[1].replace("\\\n", ""), match[2] == "+=", None
        if not match[2]:
            subscript = tuple(self.enclosed("]", quoted=True))
            appends = self._take("+")
            self._expect("=")
        if not self._take("("):
            return Assignment(name, self.word() or "", appends, subscript)
        elements = []
        self._skip_lines()
        while not self._take(")"):
            elements.append(self._required_word())
            self._skip_lines()
        return Assignment(name, elements, appends, subscript)

    def _redirect(self, match: re.Match[str]) -> Redirect:
        self.pos = match.end()
        redirect = Redirect(match[1] or "", match[2] or match[0], "")
        if redirect.operator in ("<<", "<<-"):
            spelled = self._name().replace("\\\n", "")
            delimiter = _DELIMITER_QUOTES.sub(lambda quoted: quoted[quoted.lastindex or 0], spelled)
            if "\\" in delimiter and spelled[0] != "'":
                raise self.error("a heredoc's delimiter holds an escape")
            self._heredocs.append(_Heredoc(redirect, delimiter, literal=delimiter != spelled))
        else:
            redirect.target = self._required_word()
        return redirect

    def _read_heredoc(self, heredoc: _Heredoc) -> None:
        source, lines = self.source, []
        while self.pos < len(source):
            start, end = self.pos, skip(_LINE if heredoc.literal else _CONTINUED_LINE, source, self.pos)
            self.pos = min(end + 1, len(source))
            line = source[start:end].replace("\\\n", "")
            if heredoc.redirect.operator == "<<-":
                line = line.lstrip("\t")
            if line == heredoc.delimiter:
                break
            # Inside `$(...)`, bash also ends a heredoc at a line such as `EOF)`.
            rest = line[len(heredoc.delimiter) :]
            if self._in_substitution and line.startswith(heredoc.delimiter) and ")" in rest:
                self.pos = end - len(rest)
                break
            lines.append(line + "\n")
        body = "".join(lines)
        heredoc.redirect.target = body if heredoc.literal else tuple(_Parser(body, self.depth).interpolated(""))

    # Compound commands, each from just past its keyword

    def _function(self, name: str) -> Node:
        self.pos = skip(_EMPTY_PARENTHESES, self.source, self.pos)
        self._skip_lines()
        keyword = _KEYWORD.match(self.source, self.pos)
        if not keyword or keyword[0] not in _COMPOUNDS:
            raise self._unexpected()
        return syntax.Function(name, self._command())

    def _subshell(self) -> Node:
        return syntax.Subshell(self._block_until(")"))

    def _group(self) -> Node:
        return self._block_until("}")

    def _coproc(self) -> Node:
        self.pos = skip(_COPROC_NAME, self.source, self.pos)
        self._peek()
        return syntax.Pipeline([syntax.Block([]), self._command()])

    def _if(self) -> Node:
        branches = [(self._block_until("then"), self._block([]))]
        while self._take("elif"):
            branches.append((self._block_until("then"), self._block([])))
        otherwise = self._block([]) if self._take("else") else None
        self._expect("fi")
        return syntax.If(branches, otherwise)

    def _while(self) -> Node:
        return syntax.While(self._block([]), self._loop_body())

    def _for(self) -> Node:
        self._peek()
        if arithmetic := self.arithmetic():
            return syntax.While(syntax.Expression([(arithmetic,)]), self._loop_body())
        name = self._name()
        self._skip_lines()
        words: list[Word] = [(syntax.Parameter("@", quoted=True),)]
        if match := _IN.match(self.source, self.pos):
            self.pos = match.end()
            words = []
            while self._peek() not in _COMMAND_ENDS:
                words.append(self._required_word())
        return syntax.For(name, words, self._loop_body())

    def _loop_body(self) -> Node:
        if self._peek() == ";":
            self.pos += 1
        self._skip_lines()
        if self._take_keyword("{"):
            return self._group()
        if not self._take_keyword("do"):
            raise self.error("a `do` is missing")
        return self._block_until("done")

    def _case(self) -> Node:
        case = syntax.Case([self._required_word()], [], falls_through=False)
        self._skip_lines()
        self._expect("in")
        self._skip_lines()
        while not self._take_keyword("esac"):
            self._take("(")
            case.words.append(self._required_word())
            while self._peek() == "|":
                self.pos += 1
                case.words.append(self._required_word())
            self._expect(")")
            case.arms.append(self._block([]))
            if end := _ARM_END.match(self.source, self.pos):
                self.pos = end.end()
                case.falls_through |= end[0] != ";;"
            self._skip_lines()
        return case

    def _test(self) -> Node:
        words = []
        self._skip_lines()
        while not _TEST_END.match(self.source, self.pos):
            if self._peek() in ("", ";"):
                raise self.error("a `]]` is missing")
            if (word := self.word()) is None:
                self.pos += 1  # an operator, or a bracket of a regular expression
            else:
                words.append(word)
            if self.source.startswith("#", self.pos):
                self.pos += 1  # as in `=~ (#|x)`, where it starts no comment
            self._skip_lines()
        self.pos += 2
        return syntax.Expression(words)


_COMPOUNDS: dict[str, Callable[[_Parser], Node]] = {
    "(": _Parser._subshell,
    "{": _Parser._group,
    "[[": _Parser._test,
    "case": _Parser._case,
    "coproc": _Parser._coproc,
    "for": _Parser._for,
    "if": _Parser._if,
    "select": _Parser._for,
    "until": _Parser._while,
    "while": _Parser._while,
}
