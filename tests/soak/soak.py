"""Waves of senders against the real service, under faults that a seed deals out.

A fault strikes when its wave has made so much progress, not at a time, so a slow machine meets the same ones.
"""

import random
import shutil
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field

import pytest

from app.demo.process import SETTLED
from cad_core.errors import InputError
from tests.app.moody_pacs import MoodyPacs
from tests.app.small_chest import SLICE_MM, small_mr
from tests.soak.checks import check_files, check_study
from tests.soak.disk import Disk
from tests.soak.installation import Installation
from tests.soak.senders import Habit, Sender

SENDERS = 20
GROWTH_MB, ANALYSIS_GROWTH_MB = 40, 250
"""The most that a process may gain once none is killed. One that analyses keeps more or less of the heap it freed."""
STALL_S = 300
"""A wave in which nothing changes for this long has failed."""


@dataclass(frozen=True)
class Plan:
    waves: int
    chests: int
    """In each wave. The other senders bring MR."""
    rounds: int
    """How often each kind of fault strikes."""
    workers: int
    """Beside a gateway, if the database is PostgreSQL."""
    broken_silence_s: float


SHORT = Plan(waves=3, chests=3, rounds=1, workers=1, broken_silence_s=6)
FULL = Plan(waves=10, chests=16, rounds=3, workers=2, broken_silence_s=20)


@dataclass
class Tally:
    faults: Counter = field(default_factory=Counter)
    studies: list = field(default_factory=list)
    memory_mb: list = field(default_factory=list)
    """After each wave since the last kill."""


def soak(plan, seed, folder, storescu, postgresql=None):
    """Raises AssertionError at the first promise that is broken. Without `postgresql`, one service runs on SQLite."""
    settings = {"database_url": postgresql.new_database(), "lost_after_s": 10} if postgresql else {}
    with ExitStack() as stack:
        disk = stack.enter_context(closing(Disk(folder / "disk", 64 + 5 * plan.waves * SENDERS)))
        pacs = stack.enter_context(closing(MoodyPacs()))
        settings |= {"data_dir": disk.folder / "data", "min_free_mb": disk.min_free_mb, "send_to": pacs.peer}
        settings |= {"long_silence_s": 4, "broken_silence_s": plan.broken_silence_s, "retry_max_s": 2}
        site = Installation(folder, plan.workers if postgresql else 0, preferred_slice_mm=SLICE_MM, **settings)
        stack.callback(site.close)
        site.start()
        tally = _Soak(plan, random.Random(seed), folder, storescu, site, pacs, disk, postgresql).run()
        site.close()
        assert [service.process.returncode for service in site.services.values()] == [0] * len(site.services)
        check_files(settings["data_dir"], site.temporary, tally.studies)
        assert "Phantom" not in site.logs()
        return tally


class _Soak:
    def __init__(self, plan, rng, folder, storescu, site, pacs, disk, postgresql):
        self._plan, self._rng, self._outbox, self._storescu = plan, rng, folder / "outbox", storescu
        self._site, self._pacs, self._disk, self._postgresql = site, pacs, disk, postgresql
        self._tally, self._pacs_away, self._ended = Tally(), False, False
        self._calm = threading.Event()
        habits = [Habit.GIVES_UP, Habit.BREAKS, Habit.PLAIN, Habit.REPEATS, *[Habit.PLAIN] * 4]
        self._habits = [habits[n % len(habits)] for n in range(plan.waves * plan.chests)]

    def run(self):
        """The kills fall in the first half, so that the rest shows the memory of processes that live on."""
        plan, rng, senders = self._plan, self._rng, []
        kills = [self.kill_service, self.kill_analysis, *[self.kill_worker] * bool(self._postgresql)]
        others = [self.take_pacs_away, self.fill_disk, *[self.restart_database] * bool(self._postgresql)]
        faults = [(rng.randrange(plan.waves // 2), rng.random(), kill) for kill in kills * plan.rounds]
        faults += [(rng.randrange(plan.waves), rng.random(), other) for other in others * plan.rounds]
        for wave in range(plan.waves):
            senders += self._wave(sorted((fault[1:] for fault in faults if fault[0] == wave), key=lambda f: f[0]))
            if wave >= plan.waves // 2:
                self._tally.memory_mb.append(self._site.memory_mb())
        self._tally.studies = [check_study(sender, self._site.front, self._pacs) for sender in senders]
        first, last = self._tally.memory_mb[0], self._tally.memory_mb[-1]
        for (name, analyses), before in first.items():
            limit = ANALYSIS_GROWTH_MB if analyses else GROWTH_MB
            assert last[name, analyses] - before < limit, self._tally.memory_mb
        return self._tally

    def kill_service(self):
        self._site.kill("service")

    def kill_worker(self):
        self._site.kill(self._rng.choice(self._site.analysing))

    def kill_analysis(self):
        self._site.kill_analysis(self._rng.choice(self._site.analysing))

    def take_pacs_away(self):
        """Until the wave has been analysed, and so throughout its other faults."""
        self._pacs.close()
        self._pacs_away = True

    def restart_database(self):
        self._postgresql.stop("immediate")
        time.sleep(self._rng.uniform(1, 4))
        self._postgresql.start()

    def fill_disk(self):
        with self._disk.full():
            with pytest.raises(InputError, match="A700"):
                self._site.front.push(small_mr(1))
            assert self._site.front.get("/health")["status"] == "disk full"
            time.sleep(self._rng.uniform(2, 6))

    def _wave(self, faults):
        self._outbox.mkdir()
        habits = [self._habits.pop(0) for _ in range(self._plan.chests)]
        senders = [
            Sender(habit, self._outbox, self._rng) for habit in habits + [Habit.NOT_CT] * (SENDERS - len(habits))
        ]
        self._calm.set()
        with ThreadPoolExecutor(SENDERS) as pool:
            try:
                sending = [pool.submit(one.run, self._storescu, self._site.front.peer, self._retry) for one in senders]
                for moment, fault in faults:
                    self._await(senders, moment)
                    self._calm.clear()
                    fault()
                    self._calm.set()
                    self._tally.faults[fault.__name__.replace("_", " ")] += 1
                self._await(senders, 1)
                for future in sending:
                    future.result(STALL_S)
            except BaseException:
                self._ended = True
                raise
        if self._pacs_away:
            self._pacs.open()
            self._pacs_away = False
        self._until(lambda: self._statuses(senders), lambda statuses: all(each in SETTLED for each in statuses))
        shutil.rmtree(self._outbox)
        return senders

    def _retry(self):
        """Senders try seldom while a fault lasts, only to spare the CPU."""
        self._calm.wait(5)
        time.sleep(0.3)
        return not self._ended

    def _await(self, senders, moment):
        """Up to 0.4, a moment counts the images that are acknowledged; from there to 1, the chests taken up."""
        if moment < 0.4:
            wanted = moment / 0.4 * sum(len(one.files) for one in senders)
            self._until(lambda: sum(len(one.acknowledged) for one in senders), lambda count: count >= wanted, 0.02)
            return
        chests = [one for one in senders if one.habit is not Habit.NOT_CT]
        begun = ("delivering", *SETTLED, *["analyzing"] * (moment < 1))
        wanted = (moment - 0.4) / 0.6 * len(chests)
        self._until(lambda: self._statuses(chests), lambda now: sum(each in begun for each in now) >= wanted)

    def _statuses(self, senders):
        listed = {}
        with suppress(OSError):  # The service may not yet have got over a fault.
            listed = {one["uid"]: one["status"] for one in self._site.front.get(f"/api/v1/studies?limit={SENDERS}")}
        return [listed.get(sender.uid) for sender in senders]

    def _until(self, look, enough, pause_s=0.7):
        last, since = None, time.monotonic()
        while not enough(seen := look()):
            self._site.check_running()
            if seen != last:
                last, since = seen, time.monotonic()
            assert time.monotonic() - since < STALL_S, f"Nothing moves any more: {seen}\n{self._site.logs()[-4000:]}"
            time.sleep(pause_s)
