"""SQLite stores, reached from trio through one asyncio thread."""
