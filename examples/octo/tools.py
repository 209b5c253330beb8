from barry import Context, tool


@tool(access="read")
def list_issues(context: Context) -> list[str]:
    """List the titles of the open issues."""
    tracker = context.workspace / "issues.txt"
    return tracker.read_text().splitlines() if tracker.exists() else []


@tool(access="write")
def create_issue(title: str, context: Context) -> str:
    """Open an issue."""
    with (context.workspace / "issues.txt").open("a") as tracker:
        print(title, file=tracker)
    return f"Opened: {title}"
