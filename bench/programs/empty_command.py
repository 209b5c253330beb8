"""The floor under Barry's command line."""

import asyncclick as click
import trio


@click.command()
async def empty() -> None:
    pass


if __name__ == "__main__":
    trio.run(empty.main)
