"""The desktop's own notifications."""

import html
import subprocess
import sys

from barry import ToolError, tool

_APPLESCRIPT = 'on run arguments\ndisplay notification (item 1 of arguments) with title "Barry"\nend run'


@tool(access="write")
def send_desktop_notification(text: str) -> str:
    """Show a notification on the user's desktop."""
    # Escaped, since a Linux desktop reads the text as markup, and `notify-send` reads backslashes.
    on_linux = ["notify-send", "--app-name=Barry", "--", "Barry", html.escape(text, quote=False).replace("\\", "\\\\")]
    command = ["osascript", "-e", _APPLESCRIPT, "--", text] if sys.platform == "darwin" else on_linux
    try:
        subprocess.run(command, input="", capture_output=True, text=True, timeout=30, check=True)
    except FileNotFoundError:
        raise ToolError(f"`{command[0]}` is missing. On Debian or Ubuntu, install libnotify-bin.") from None
    except subprocess.SubprocessError as error:
        raise ToolError(
            f"The desktop didn't take the notification: {getattr(error, 'stderr', None) or error}"
        ) from None
    return "Shown."
