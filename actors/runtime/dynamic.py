"""OTP's `simple_one_for_one`: children that come and go at run time, each restarted alone."""

import trio

from barry.actors.runtime.children import Child, ChildRun, Intensity, RestartWindow, Shutdown, log


class DynamicSupervisor:
    """Its children live in the owner's nursery: they stop all at once with it, and it fails if they keep
    failing. A new supervisor knows nothing of an old one's children."""

    def __init__(self, nursery: trio.Nursery, intensity: Intensity = Intensity()) -> None:
        self._nursery = nursery
        self._window = RestartWindow(intensity)
        self._running: set[str] = set()

    def __contains__(self, id: str) -> bool:
        return id in self._running

    def start_child(self, child: Child) -> None:
        if child.id in self._running:
            raise ValueError(f"a child named {child.id} is running")
        self._nursery.start_soon(self._supervise, child, name=child.id)
        self._running.add(child.id)

    async def _supervise(self, child: Child) -> None:
        failures = 0
        try:
            while True:
                incarnation = ChildRun(child, shield=False)
                await incarnation.run()
                if not child.restarts_after(incarnation.exit or "normal"):
                    return
                failures = incarnation.failures_in_a_row(failures)
                # Before the count, so that a child that fails while being stopped is no reason to give up.
                await trio.sleep(child.restart_delay(failures))
                if not self._window.admits(trio.current_time()):
                    log.error("reached_max_restart_intensity, restarting %s", child.id)
                    raise Shutdown(f"{child.id} keeps failing: {incarnation.cause}")
        finally:
            self._running.remove(child.id)
