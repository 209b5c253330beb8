"""The screens for the latest runs, and for one run's log."""

from contextlib import suppress

from textual.app import ComposeResult
from textual.screen import Screen
from textual.widgets import Footer, OptionList, RichLog, Static
from textual.widgets.option_list import Option

from barry.btui import lines
from barry.btui.daemon import Daemon
from barry.protocol.messages import Refusal
from barry.protocol.runs import ListRuns, ReadLog

_SHOWN = 200


class RunsScreen(Screen[None]):
    BINDINGS = [("escape,f2", "dismiss", "Back")]

    def __init__(self, daemon: Daemon) -> None:
        super().__init__()
        self._daemon = daemon

    def compose(self) -> ComposeResult:
        yield Static("Runs, the newest first. Enter opens one's log.", classes="heading")
        yield OptionList()
        yield Footer()

    async def on_screen_resume(self) -> None:
        try:
            runs = (await self._daemon.call(ListRuns(outputs=False, limit=_SHOWN))).runs
        except Refusal as error:
            self.query_one(Static).update(lines.plain(str(error)))
            return
        choices = self.query_one(OptionList).clear_options()
        choices.add_options([Option(lines.of_run(run), run.id) for run in runs] or [Option("No runs.", disabled=True)])
        choices.action_first()

    def on_option_list_option_selected(self, selected: OptionList.OptionSelected) -> None:
        self.app.push_screen(RunLogScreen(self._daemon, str(selected.option_id)))


class RunLogScreen(Screen[None]):
    BINDINGS = [("escape", "dismiss", "Back")]

    def __init__(self, daemon: Daemon, run: str) -> None:
        super().__init__()
        self._daemon, self._run, self._cursor = daemon, run, 0

    def compose(self) -> ComposeResult:
        yield Static(classes="heading")
        yield RichLog(wrap=True, min_width=20, max_lines=10_000)
        yield Footer()

    async def on_mount(self) -> None:
        await self._catch_up()
        self.set_interval(1, self._catch_up)

    async def _catch_up(self) -> None:
        with suppress(Refusal):
            page = await self._daemon.call(ReadLog(self._run, self._cursor))
            self._cursor = page.cursor
            self.query_one(Static).update(lines.of_run(page.run))
            for line in page.lines:
                self.query_one(RichLog).write(lines.of_log(line))
