"""The files that users write, as typed values. Every error names its file and line."""
