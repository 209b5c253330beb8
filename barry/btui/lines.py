"""What the interface shows, as styled text. Nothing that an agent wrote is ever read as markup or as an escape."""

from datetime import datetime

from rich.text import Text

from barry.keeper.journal import summary_of
from barry.protocol.audit import AuditEntry
from barry.protocol.gate import Waiting
from barry.protocol.runs import Line, Run
from barry.protocol.sessions import Session
from barry.protocol.transcript import Noticed, Prompted, Said, ToolCalled, ToolFinished, TranscriptEvent, TurnEnded
from barry.wording import printable

_COLOURS = {
    **dict.fromkeys(("allow", "succeeded", "running"), "green"),
    **dict.fromkeys(("ask", "queued", "warning"), "yellow"),
    **dict.fromkeys(("deny", "failed", "stderr"), "red"),
}


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text.replace("\r\n", "\n")), style)


def _labelled(label: str, text: str, style: str = "") -> Text:
    return Text.assemble((f"{label:<10}", f"bold {_COLOURS.get(label, '')}"), plain(text, style))


def of_event(event: TranscriptEvent) -> Text | None:
    summary = (summary_of(event) or "").strip()
    match event:
        case Prompted(text):
            return plain(f"\n> {text}\n", "bold cyan")
        case Said(text):
            return plain(f"\n{text}")
        case ToolCalled():
            return _labelled("call", summary)
        case ToolFinished(failed=failed):
            return _labelled("failed" if failed else "result", summary, "dim")
        case Noticed(text):
            return _labelled("notice", text, "dim")
        case TurnEnded(False, text):
            return _labelled("failed", text)
    return None


def of_decision(entry: AuditEntry) -> Text:
    reason = f": {entry.reason}" if entry.verdict != "allow" else ""
    return _labelled(entry.verdict, f"{entry.tool} {entry.subject}".strip() + reason)


def of_session(session: Session) -> Text:
    details = (session.title or session.id[:8], session.identity, session.harness, ", ".join(session.bounds))
    return _labelled(session.status, "  ·  ".join(details))


def of_waiting(waiting: Waiting) -> Text:
    rules = "".join(f"Rule: {rule}\n" for rule in waiting.rules)
    return Text.assemble(plain(f"{waiting.text}\n", "bold"), plain(rules + waiting.reason))


def of_run(run: Run) -> Text:
    started = datetime.fromisoformat(run.created).astimezone().strftime("%d %b %H:%M")
    return _labelled(
        run.status, f"{started}  {run.schedule or run.action}  {' '.join((run.error or '').split())[:100]}"
    )


def of_log(line: Line) -> Text:
    return _labelled(line.source, line.text.rstrip("\n"))
