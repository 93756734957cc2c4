"""A thread that sleeps until the next thing is due."""

import logging
import math
import threading
import time
from collections.abc import Callable

log = logging.getLogger(__name__)

AFTER_ERROR_S = 5.0
LONGEST_SLEEP_S = 60.0
STOP_WAIT_S = 15.0


class Clock:
    """Calls `tick`, which returns the time of its next call, or None if nothing is due."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._next = 0.0
        self.stopped = False
        self._thread: threading.Thread | None = None

    def start(self, tick: Callable[[], float | None]) -> None:
        self._thread = threading.Thread(target=self._run, args=(tick,), name="clock", daemon=True)
        self._thread.start()

    def wake_by(self, when: float) -> None:
        with self._changed:
            if when < self._next:
                self._next = when
                self._changed.notify()

    def halt(self) -> None:
        """Begin no further tick."""
        with self._changed:
            self.stopped = True
            self._changed.notify()

    def stop(self) -> None:
        """Also wait for the tick in hand, though not for one that waits for a lost database."""
        self.halt()
        if self._thread:
            self._thread.join(STOP_WAIT_S)

    def _run(self, tick: Callable[[], float | None]) -> None:
        while self._sleep():
            try:
                self.wake_by(tick() or math.inf)
            except Exception as error:
                log.error("Could not start the work that is due: %s", error)
                self.wake_by(time.time() + AFTER_ERROR_S)

    def _sleep(self) -> bool:
        with self._changed:
            while not self.stopped and (left := self._next - time.time()) > 0:
                self._changed.wait(left)
            self._next = time.time() + LONGEST_SLEEP_S
            return not self.stopped
