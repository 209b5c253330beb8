"""The `barry` command: one module per noun, each sending bus messages and rendering the replies."""
