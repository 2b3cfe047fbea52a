"""Watches the cards and their processes for a while, and explains each card, for `gputui why`."""

import os
import shlex
import site
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence

from gputui.model.availability import compute_processes
from gputui.model.device import Device
from gputui.model.snapshot import Snapshot
from gputui.monitor.holders import hidden_holders
from gputui.monitor.profiler import Profiler
from gputui.process.child import SAFE_PATH
from gputui.sources.descendants import Descendants
from gputui.why import progress, stuck
from gputui.why.explanation import MIN_READINGS, Explanation, explain_all, is_read
from gputui.why.gathering import busy_main_pids, job_key, main_process, signals_of
from gputui.why.judgement import NO_WORK_PERCENT
from gputui.why.observation import Observation
from gputui.why.refinement import CardEvidence, refine, with_idle_jobs, with_pauses
from gputui.why.signals import Signals, Tally
from gputui.why.stuck import JobEvidence

INTERVAL_S = 0.2  # NVML's load is a mean over this time, so samples at this rate leave no gap
DEFAULT_DURATION_S = 5


def _sudo_why() -> str:
    """Return the command that runs this install's `why` as root, whose PATH and Python packages differ from ours."""
    is_in_home = site.USER_SITE and __file__.startswith(site.USER_SITE)
    variables = ["env", f"PYTHONPATH={site.USER_SITE}"] if is_in_home else []
    is_script = os.path.basename(sys.argv[0]) == "gputui"
    program = [os.path.abspath(sys.argv[0])] if is_script else [sys.executable, *SAFE_PATH, "-m", "gputui"]
    return shlex.join(["sudo", *variables, *program, "why"])


class Examination:
    def __init__(self, first: Snapshot, chosen: Collection[str], tree: Descendants | None, profiler: Profiler) -> None:
        """Prepare to explain the cards with the `chosen` ids.

        If a process `tree` is given, a card is sampled only while one of those processes is using the card.
        """
        self._chosen, self._tree, self._profiler = chosen, tree, profiler
        self._cards: dict[str, Device] = {}
        self._tallies = defaultdict[str, Tally](Tally)
        self._holders = {} if tree else hidden_holders(first.cards)
        self._began_at = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began_at

    def watch(self, snapshots: Iterable[Snapshot], duration_s: float | None, on_extended: Callable[[], None]) -> None:
        """Take snapshots for `duration_s`. By default, go on for longer while a card seems to be stuck."""
        ends_s, is_extended = duration_s or DEFAULT_DURATION_S, False
        for snapshot in snapshots:
            self.add(snapshot)
            if self.seconds > ends_s - INTERVAL_S / 2:
                if duration_s or (needed_s := self.needed_s()) < self.seconds + INTERVAL_S:
                    break
                if not is_extended:
                    on_extended()
                ends_s, is_extended = min(needed_s, ends_s + 1), True

    def add(self, snapshot: Snapshot) -> None:
        pids, workers = self._tree.pids_on(snapshot.cards) if self._tree else None, busy_main_pids(snapshot.cards)
        for card in snapshot.cards:
            if pids is None or any(process.pid in pids for process in card.processes):
                self._cards[card.id] = card
                if is_read(card):
                    self._tallies[card.id].add(signals_of(card, workers, pids))
        chosen = [card for card in self._cards.values() if card.id in self._chosen]
        self._profiler.add(pid for card in chosen for pid in self._pids_on(card))
        spinning = self._spinning_cards()
        self._profiler.add(pid for card in spinning for pid in self._possible_ranks(card))
        self._profiler.suspect({pid for card in spinning for pid in self._pids_on(card)})

    def _means(self, card: Device) -> Signals:
        return tally.means if (tally := self._tallies[card.id]).count >= MIN_READINGS else Signals()

    def _pids_on(self, card: Device) -> list[int]:
        """Return the PIDs of the card's processes, the busiest first."""
        pids = self._tree.pids if self._tree else None
        processes = [main_process(card, pids), *compute_processes(card), *self._holders.get(card.id, ())]
        found = (process.pid for process in processes if process and not process.outside)
        return [pid for pid in dict.fromkeys(found) if pids is None or pid in pids]

    def _possible_ranks(self, card: Device) -> list[int]:
        """Return the PIDs on all cards that have the same parent as one of this card's processes."""
        parents = {process.parent_pid for process in card.processes}
        everyone = (process for other in self._cards.values() for process in compute_processes(other))
        return [process.pid for process in everyone if self._tree or process.parent_pid in parents]

    def _job(self, card: Device) -> JobEvidence:
        keys, cards = set(map(job_key, compute_processes(card))), self._cards.values()
        pids = {*self._pids_on(card)}
        pids |= {one.pid for other in cards for one in compute_processes(other) if job_key(one) in keys}
        pids |= {pid for other in cards for pid in self._pids_on(other) if self._tree}
        nccl = []
        for answers in self._profiler.nccl_answers():
            named = {count.pid for count in answers[-1].counts}
            # The report may be another job's, and its PIDs may be those of other machines.
            if (answers[-1].pid in pids and not named) or named & pids:
                nccl, pids = answers, pids | named.intersection(self._possible_ranks(card))
        on_cards = [(self._means(other), own) for other in cards if (own := pids.intersection(self._pids_on(other)))]
        return JobEvidence(
            processes=self._observe(sorted(pids)),
            spinning={pid for means, own in on_cards if progress.looks_spinning(means) for pid in own},
            works_elsewhere=any(
                (means.load_percent or 0) >= NO_WORK_PERCENT and not progress.looks_spinning(means)
                for means, _ in on_cards
            ),
            nccl=nccl,
        )

    def _observe(self, pids: Sequence[int]) -> list[Observation]:
        return list(filter(None, map(self._profiler.observe, pids)))

    def _spinning_cards(self) -> list[Device]:
        chosen = (card for card in self._cards.values() if card.id in self._chosen)
        return [card for card in chosen if progress.looks_spinning(self._means(card))]

    def needed_s(self) -> float:
        """Return for how long in all the cards must be watched to tell whether one is stuck."""
        waits_s = {None: 0, "unreadable": 0, "ranks-disagree": stuck.RANK_WAIT_S, "motionless": stuck.LIKELY_AFTER_S}
        suspicions = (stuck.suspect(self._means(card), self._job(card)) for card in self._spinning_cards())
        return max((waits_s[suspicion] for suspicion in suspicions), default=0)

    def explanations(self) -> list[Explanation]:
        found, spinning = [], {card.id for card in self._spinning_cards()}
        for one in explain_all(list(self._cards.values()), self._tallies, self._tree.pids if self._tree else None):
            if one.id in self._chosen:
                card = self._cards[one.id]
                job = self._job(card) if one.id in spinning else JobEvidence(())
                processes, holders = self._observe(self._pids_on(card)), self._holders.get(card.id, ())
                refined = refine(one, CardEvidence(self._means(card), processes, job, holders), _sudo_why())
                found.append(with_pauses(with_idle_jobs(refined, card), card, self._tree.pids if self._tree else None))
        return found
