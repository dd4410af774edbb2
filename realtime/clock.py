"""When a position in a source's audio was heard."""

import math
import time

# A source's clock that is 100 ppm off drifts by 3 ms in this time.
SPAN_S = 30.0


class SourceClock:
    """Audio arrives late by a varying amount, so the earliest recent arrival is the truest.

    It keeps monotonic time, and asks the wall clock only at the end: setting that clock, or a
    suspend, cannot leave a stale offset behind.
    """

    def __init__(self, rate: int) -> None:
        self._rate = rate
        self.reset()

    def reset(self) -> None:
        self._start = self._earlier_start = math.inf  # monotonic time of position 0
        self._renew_at = -math.inf

    def observe(self, position: int, arrived: float) -> None:
        if arrived >= self._renew_at:
            self._earlier_start, self._start, self._renew_at = (
                self._start,
                math.inf,
                arrived + SPAN_S,
            )
        self._start = min(self._start, arrived - position / self._rate)

    def age_s(self, position: int) -> float:
        start = min(self._start, self._earlier_start)
        return max(time.monotonic() - start - position / self._rate, 0.0)

    def unix_time(self, position: int) -> float:
        return time.time() - self.age_s(position)
