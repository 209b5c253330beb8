"""OTP's `simple_one_for_one`: children that come and go at run time, each restarted alone."""

import trio

from barry.actors.runtime.children import Child, Incarnation, Intensity, RestartWindow, Shutdown, log


class DynamicSupervisor:
    """Supervises children that come and go at run time, like OTP's `simple_one_for_one`.

    The children run in `nursery`: they all stop when it is cancelled, and it fails if they exceed the intensity.
    """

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
                incarnation = Incarnation(child, shield=False)
                await incarnation.run()
                if not child.restarts_after(incarnation.exit or "normal"):
                    return
                failures = incarnation.failures_in_a_row(failures)
                # This checkpoint precedes the count, so a child that fails while it is cancelled is not counted.
                await trio.sleep(child.restart_delay(failures))
                if not self._window.allows_restart(trio.current_time()):
                    log.error("reached_max_restart_intensity, restarting %s", child.id)
                    raise Shutdown(f"{child.id} keeps failing: {incarnation.cause}")
        finally:
            self._running.remove(child.id)
