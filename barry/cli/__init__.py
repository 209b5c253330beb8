"""The `barry` command. `barry NAME` is the function NAME in the module NAME, and `main.py` lists the commands.

Most commands send a request to the daemon and show its reply. The code that they have in common is in `shared/`.
"""

import gc

gc.set_threshold(50_000)  # by default, garbage collection during imports takes a tenth of a quick command's time
