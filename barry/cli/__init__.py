"""The `barry` command: one module per noun, each sending bus messages and rendering the replies."""

import gc

gc.set_threshold(50_000)  # by default, collections during the imports take a tenth of a quick command
