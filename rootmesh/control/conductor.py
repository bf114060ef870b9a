"""Leads a run from survey to verdict by giving orders to blocks. It has no socket.

A driver iterates over `conduct()`: it gives each order to the `present_ranks`, and sends back
each one's `Reply`, in order. Between orders it may call `lose`, `admit` and `stop`. Decisions fall
only at reviews, whose slots do not depend on timing, so neither does the answer.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import msgspec
import numpy as np
from msgspec import structs

from rootmesh import catalogue
from rootmesh.agents.block import Position
from rootmesh.agents.faults import crashes, link_faults, require_room_for_accounts
from rootmesh.agents.ledger import row_width
from rootmesh.agents.orders import LONGEST_WINDOW, Collect, Reply, Window
from rootmesh.control import metering, rewiring, verdict
from rootmesh.control.membership import no_agents, refuse_total_outage
from rootmesh.control.monitor import Monitor
from rootmesh.control.outcome import conclude
from rootmesh.control.pace import GivenSteps
from rootmesh.control.progress import Progress
from rootmesh.control.result import Result
from rootmesh.control.review import Review
from rootmesh.data.networks.network import Network
from rootmesh.errors import InputError, RunError
from rootmesh.problems import starting
from rootmesh.problems.base import Facts, Run, Situation
from rootmesh.queries.base import Inquiry, Order, give
from rootmesh.schema import limits
from rootmesh.schema.scenario import Scenario
from rootmesh.topologies.retire import without

_MOST_BETWEEN_REVIEWS = 100
_WINDOW_SECONDS = 0.5
"""Windows are cut to about this long, so that a stop or a returning node is not kept waiting."""
_WINDOW_BYTES = 32 * 1024**2
"""A block keeps what it sent in a window, in case it has to send it again."""
_CHECK_SPACING = 1.3
_LOOK_ANYWAY = 500
"""Where only a check can tell what is allowed, one is made now and then from this slot on."""

_T = TypeVar("_T")


class NoAgentLeft(RunError):
    """The scenario has crashed every agent of the blocks that remain. `progress` can be resumed."""


class _Disturbed(Exception):
    """Answers that belong together came from different sets of blocks, or a stop was asked for."""


@np.errstate(all="ignore")  # Probes and blown-up runs meet infinities, and expect to.
def _resume(inquiry: Inquiry[Any], answers: Any) -> Order[Any]:
    return inquiry.send(answers)


def share_out(agents: int, ranks: int) -> list[range]:
    """The agents of each block."""
    return [range(agents * rank // ranks, agents * (rank + 1) // ranks) for rank in range(ranks)]


class Conductor:
    def __init__(
        self,
        scenario: Scenario,
        network: Network,
        ranks: list[range],
        clock: Callable[[], float],
        progress: Progress | None = None,
    ) -> None:
        self.scenario, self.network, self.ranks = scenario, network, ranks
        self.progress = progress or Progress()
        """Fit for a checkpoint whenever a `Window` has just been yielded, and at the end."""
        self.present_ranks: list[int] = []
        self._clock, self._run = clock, Run.of(scenario, network.names)
        self._problem = catalogue.problem_class(scenario.kind)(scenario.problem, self._run)
        if self.progress.facts is not None:
            self.progress.facts = msgspec.convert(self.progress.facts, self._problem.facts_type)
        self._algorithm, given = catalogue.algorithm_class(scenario), scenario.algorithm
        self._automatic = self._algorithm.uses_step and given.step is None
        perturbation = getattr(scenario.problem, "perturbation", None)
        self._given = GivenSteps(given.step, given.bound, perturbation)
        self.monitor = Monitor(self._given, self.progress, clock)
        self.live = self._problem.live
        self._link_faults = link_faults(scenario.faults, network.names)
        self._outages = crashes(scenario.faults, network.names)
        refuse_total_outage(self._outages, len(network.names))
        edges = {e for fault in scenario.faults for e in (fault.first - 1, fault.last) if e}
        self._last_slot = scenario.slots or max(edges, default=0) + limits.OPEN_ENDED_SLOTS
        self._fault_edges = sorted(edges)
        self._newcomers: set[int] = set()
        self.stopping = self._disturbed = self._briefed = False
        self._slot_seconds = _WINDOW_SECONDS
        self._row_bytes = self._longest_window = self._spent_epoch = 0
        self._links_by_phase = no_agents()
        self._purpose = "check"

    @property
    def contributors(self) -> list[int]:
        """The ranks that have a present agent, and so a part in every sum."""
        starts = np.array([span.start for span in self.ranks])
        hosts = starts.searchsorted(self.progress.membership.in_force.absent, "right") - 1
        absent = np.bincount(hosts, minlength=len(starts))
        return [rank for rank in self.present_ranks if absent[rank] < len(self.ranks[rank])]

    def lose(self, rank: int) -> None:
        """Go on without a block. After the survey only, and while another block remains."""
        self._newcomers.discard(rank)
        if rank in self.present_ranks:
            self.present_ranks = [other for other in self.present_ranks if other != rank]
            self._disturbed = True

    def admit(self, rank: int) -> None:
        """Take a lost block back, before the next window."""
        self._newcomers.add(rank)

    def avoid_epoch(self, epoch: int) -> None:
        """Number new epochs beyond one that a block has seen, perhaps after the last checkpoint."""
        self._spent_epoch = max(self._spent_epoch, epoch)

    def stop(self) -> None:
        """End with the results so far. The run can be resumed from `progress`."""
        self.stopping = True

    def conduct(self, positions: Mapping[int, Position]) -> Inquiry[Result]:
        """Run with the blocks at `positions`. A new run needs them all."""
        progress, membership = self.progress, self.progress.membership
        self.present_ranks = sorted(positions)
        if progress.facts is None:
            progress.facts = yield from self._metered(self._survey())
            membership.follow_scenario(self.scenario.faults, self._outages, 1)
            measured = self.network.schedule.delivery is not None
            membership.accounts = bool(self._link_faults) or measured or not self._algorithm.forgets
        self._newcomers = {
            rank
            for rank, position in positions.items()
            if rank in membership.lost_ranks
            or not progress.continued_by(position)
            or not self._algorithm.can_resume(progress.facts)
        }
        self.avoid_epoch(max(position.epoch for position in positions.values()))
        return (yield from self.go_on())

    def go_on(self) -> Inquiry[Result]:
        """Run to a result. Call it again to carry a finished run on after `admit`."""
        return (yield from self._metered(self._lead()))

    def _metered(self, inquiry: Inquiry[_T]) -> Inquiry[_T]:
        """Pass orders and answers through, and count what they cost."""
        progress = self.progress
        try:
            order = next(inquiry)
            while True:
                replies: list[Reply] = yield order
                purpose = "slots" if isinstance(order, Window) else self._purpose
                progress.calls[purpose] += sum(reply.counts.calls for reply in replies)
                progress.traffic.unread += sum(reply.counts.unread for reply in replies)
                answers = [reply.answer for reply in replies]
                present = len(self.network.names) - len(progress.membership.in_force.absent)
                exchanged = metering.exchanged(order, answers, present, self._run.paced)
                progress.traffic.coordinator_bytes += exchanged
                order = inquiry.send(answers)
        except StopIteration as end:
            finding: _T = end.value
            return finding

    def _lead(self) -> Inquiry[Result]:
        progress = self.progress
        while True:
            try:
                self._purpose = "check"
                yield from self._undisturbed(self._rewire())
                if progress.granted == progress.slot:
                    if self.stopping:
                        ending = verdict.interrupted(progress.slot)
                        return (yield from self._undisturbed(self._finish(ending)))
                    if progress.slot >= progress.next_review:
                        if result := (yield from self._undisturbed(self._review())):
                            return result
                        continue
                    if self._automatic and progress.slot >= progress.pace.next_tuning:
                        self._purpose = "tuning"
                        yield from self._undisturbed(self._tune())
                if (overflow := (yield from self._run_window())) is not None:
                    progress.slot = progress.granted = overflow
                    return conclude(
                        self.scenario, self.network, progress, verdict.overflowed(overflow)
                    )
            except _Disturbed:
                continue

    def _undisturbed(self, inquiry: Inquiry[_T]) -> Inquiry[_T]:
        self._disturbed, stopping = False, self.stopping
        try:
            order = _resume(inquiry, None)
            while True:
                answers = yield order
                if self._disturbed or self.stopping != stopping:
                    raise _Disturbed
                order = _resume(inquiry, answers)
        except StopIteration as end:
            finding: _T = end.value
            return finding

    def _survey(self) -> Inquiry[Facts]:
        found = yield from self._problem.survey()
        facts: Facts = yield from self._algorithm.survey(found, self._run, self.network.schedule)
        agents, dimension = len(self.network.names), facts.dimension
        if agents * dimension > limits.ESTIMATE_FLOATS:
            raise InputError(
                f"{agents:,} agents with {dimension:,} numbers each are past the limit of "
                f"{limits.ESTIMATE_FLOATS:,} numbers."
            )
        self._run.wanted.around(np.zeros(dimension))
        starting.reset_point(self.scenario.algorithm, facts)
        starting.start_points(self.scenario.algorithm, facts, agents)
        return facts

    def _rewire(self) -> Inquiry[None]:
        """Bring every block to the matrices that the present agents and links call for."""
        progress, membership = self.progress, self.progress.membership
        newcomers = set(self._newcomers)
        self.present_ranks = sorted({*self.present_ranks, *newcomers})
        lost = sorted(set(range(len(self.ranks))) - set(self.present_ranks))
        before, gone = membership.in_force, (self.ranks[rank] for rank in lost)
        wanted = membership.wanted(gone, len(self.network.names))
        if len(wanted.absent) == len(self.network.names):
            raise NoAgentLeft("No agent is left.")
        if newcomers:  # A check right now would take the distance to the new solution for a stall.
            progress.next_check = math.ceil(progress.slot * _CHECK_SPACING)
        changed = bool(newcomers) or not membership.epoch or not wanted.same_as(before)
        if self._briefed and not changed:
            return
        self._briefed = False
        width = (yield from give(progress.facts))[0]
        self._row_bytes = 8 * (row_width(width) if wanted.accounts else width + 1)
        schedule = self.network.schedule
        if not membership.epoch and (self._link_faults or schedule.delivery is not None):
            require_room_for_accounts(schedule.weights, width, self._link_faults)
        weights = without(schedule.weights, wanted.absent, wanted.retired)
        self._links_by_phase = np.array([len(phase.links) for phase in weights.phases])
        sent_in_slot = self._row_bytes * rewiring.most_links_out(weights, self.ranks)
        self._longest_window = min(LONGEST_WINDOW, _WINDOW_BYTES // max(1, sent_in_slot))
        back = no_agents()
        if changed:
            epoch = max(membership.epoch, self._spent_epoch) + 1
            back = rewiring.begin_epoch(progress, epoch, wanted, lost, weights)
        spans = (self.ranks[rank] for rank in newcomers)
        yield rewiring.rewire_order(progress, schedule, weights, back, spans)
        self._newcomers -= newcomers
        yield from self._refresh()
        self._briefed = True

    def _refresh(self) -> Inquiry[None]:
        facts = yield from self._problem.refresh(self.progress.facts)
        facts = yield from self._algorithm.refresh(facts, self._run)
        if facts is not self.progress.facts:
            self.progress.facts = facts
            yield facts

    def _run_window(self) -> Inquiry[int | None]:
        """Grant the next slots. Gives the slot in which an estimate overflowed, if one did."""
        progress, membership, pace = self.progress, self.progress.membership, self.progress.pace
        until = min(progress.next_review, pace.next_tuning if self._automatic else math.inf)
        if progress.granted == progress.slot:
            most = min(self._longest_window, _WINDOW_SECONDS / self._slot_seconds)
            most = 1 if self.scenario.period else most
            progress.granted = int(min(until, progress.slot + max(1, most)))
        first, count = progress.slot + 1, progress.granted - progress.slot
        phases = self.network.schedule.phases(first, progress.granted)
        then = self.monitor.question if progress.granted >= until else None
        began = self._clock()
        reports = yield from give(
            Window(first, phases, pace.steering(self._given, first, count), then)
        )
        seconds = self._clock() - began
        self._slot_seconds = max(seconds, 1e-6) / count
        progress.seconds += seconds
        progress.slot = progress.granted
        if then is not None:
            self.monitor.take(self.present_ranks, [report.summary for report in reports])
        pace.run(count, membership.members)
        messages = int(self._links_by_phase[phases].sum())
        progress.traffic.messages += messages
        progress.traffic.bytes += messages * self._row_bytes
        progress.traffic.skipped += count * len(membership.in_force.absent)
        membership.accounts |= any(report.missed for report in reports)
        return min((r.diverged_in for r in reports if r.diverged_in), default=None)

    def _situation(self, review: Review) -> Situation:
        progress = self.progress
        steering = progress.pace.steering(self._given, max(1, progress.slot), 1)
        perturbation = float(steering.perturbations[0])
        return Situation(
            progress.slot,
            review.present,
            review.centre,
            review.disagreement,
            perturbation,
            progress.pace.tuning,
        )

    def _review(self) -> Inquiry[Result | None]:
        progress, slot = self.progress, self.progress.slot
        review = yield from self.monitor.look(self.present_ranks)
        if self._problem.live:
            yield from self._refresh()
        last = slot >= self._last_slot
        if last or (yield from self._worth_checking(review)):
            effort = 2 * slot if last else slot
            situation = self._situation(review)
            advice = self._algorithm.if_stalled or self._problem.if_stalled
            found = yield from verdict.judge(
                self._problem, progress, review, situation, effort, advice
            )
            if last or found.final:
                return (yield from self._finish(found))
            progress.next_check = math.ceil(slot * min(max(_CHECK_SPACING, found.excess**0.5), 2))
        progress.adapt(self._given, review)
        progress.membership.follow_scenario(self.scenario.faults, self._outages, slot + 1)
        regular = slot + min(max(1, slot // 5), _MOST_BETWEEN_REVIEWS)
        edge = next((edge for edge in self._fault_edges if edge > slot), regular)
        silence = slot + limits.SLOTS_WITHOUT_READING - review.longest_gap
        progress.next_review = min(regular, edge, silence, self._last_slot)
        return None

    def _worth_checking(self, review: Review) -> Inquiry[bool]:
        """Whether a run without `slots` might end here. It first sees all its faults through."""
        progress = self.progress
        if self.scenario.slots or progress.slot < max(1, progress.next_check):
            return False
        if not verdict.growth(progress, review) < verdict.REPELLED:
            return True
        if progress.slot <= max(self._fault_edges, default=0):
            return False
        if progress.facts.by_scatter and progress.slot >= max(
            _LOOK_ANYWAY, 2 * progress.next_check
        ):
            return True
        return (yield from self._problem.promising(progress.facts, self._situation(review)))

    def _tune(self) -> Inquiry[None]:
        progress = self.progress
        situation = self._situation((yield from self.monitor.look(self.present_ranks)))
        tuning = yield from self._problem.tune(progress.facts, situation)
        tuning = structs.replace(tuning, ceiling=tuning.ceiling * self._algorithm.caution)
        progress.pace.adopt(tuning, progress.slot)

    def _finish(self, found: verdict.Verdict) -> Inquiry[Result]:
        progress = self.progress
        review = yield from self.monitor.look(self.present_ranks)
        conclusion = None
        if found.cause != "diverged":
            conclusion = yield from self._problem.conclude(progress.facts, self._situation(review))
            conclusion.notes.extend(self._algorithm.notes(progress.facts, self._run))
        answers = yield from give(Collect())
        blocks = dict(zip(self.present_ranks, answers, strict=True))
        ending = (review, self.ranks, blocks, conclusion)
        return conclude(self.scenario, self.network, progress, found, *ending)


RankState = Literal["awaited", "up", "late", "gone"]


@dataclass(frozen=True)
class Snapshot:
    """A run in progress, for the progress bar and the live page. Valid during one call only."""

    conductor: Conductor
    states: Sequence[RankState] = ("up",)
    """One for each of the conductor's ranks."""


Watch = Callable[[Snapshot], None]
