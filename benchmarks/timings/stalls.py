"""How long a step holds the window up, beside napari doing the same alone."""

import gc
import statistics
import time
from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple


class Sample(NamedTuple):
    """In seconds."""

    duration: float
    #: The longest gap between two ticks.
    stall: float
    #: The same, with Python's full garbage collections left out.
    stall_without_gc: float


class Clock:
    """Runs the event loop, and notes how long it is ever held up."""

    def __init__(self):
        from qtpy.QtCore import Qt, QTimer

        self.timer = QTimer()
        self.timer.setTimerType(Qt.TimerType.PreciseTimer)
        self.timer.start(2)

    def measure(self, action=lambda: None, finished=lambda: True):
        from qtpy.QtCore import QEventLoop, QTimer

        loop, ticks, ends = QEventLoop(), [time.perf_counter()], []
        collections = []

        def tick():
            ticks.append(time.perf_counter())
            if not ends and finished():
                ends.append(ticks[-1])
                # Drawing what has just arrived counts as a stall too.
                QTimer.singleShot(60, loop.quit)

        def start():
            action()
            self.timer.timeout.connect(tick)

        def on_collection(phase, info):
            if info['generation'] == 2 and phase == 'start':
                collections.append([time.perf_counter(), float('inf')])
            elif info['generation'] == 2 and collections:
                collections[-1][1] = time.perf_counter()

        def collecting(first, last):
            overlaps = (min(b, last) - max(a, first) for a, b in collections)
            return sum(max(overlap, 0) for overlap in overlaps)

        gc.callbacks.append(on_collection)
        QTimer.singleShot(0, start)
        loop.exec()
        self.timer.timeout.disconnect(tick)
        gc.callbacks.remove(on_collection)
        gaps = list(pairwise([*ticks, time.perf_counter()]))
        return Sample(
            ends[0] - ticks[0],
            max(b - a for a, b in gaps),
            max(b - a - collecting(a, b) for a, b in gaps),
        )


class Steps:
    """Times steps with the plugin, and later replays them without it."""

    def __init__(self):
        self._clock = Clock()
        self._samples, self._replays = defaultdict(list), []

    def time(self, name, action=None, alone=None, finished=lambda: True):
        """Time `action`, until `finished`.

        If it needs the plugin, `alone` does as much to napari. That may be a
        list of acts, which are timed one by one.
        """
        action = action or (lambda: None)
        self._samples[name].append(self._clock.measure(action, finished))
        acts = alone if isinstance(alone, list) else [alone or action]
        self._replays += [(name, act) for act in acts]

    def print_table(self, title):
        """Replay the steps; a viewer without the plugin must be ready."""
        alone = defaultdict(list)
        for name, action in self._replays:
            alone[name].append(self._clock.measure(action))
        print(
            f'| {title} | Runs | Median ms | Worst ms | Longest stall ms '
            '| napari alone | Excess | Excess without full collections |'
        )
        print('|---' * 8 + '|')
        for name, samples in self._samples.items():
            times, stalls, nets = zip(*samples, strict=True)
            _, own, own_nets = zip(*alone[name], strict=True)
            cells = (
                *(statistics.median(times), max(times), max(stalls), max(own)),
                max(max(stalls) - max(own), 0),
                max(max(nets) - max(own_nets), 0),
            )
            numbers = ' | '.join(f'{1000 * cell:.0f}' for cell in cells)
            print(f'| {name} | {len(times)} | {numbers} |', flush=True)
