"""Beginning an epoch: the matrices that the present agents and links call for."""

from collections.abc import Iterable

import numpy as np

from rootmesh.agents.orders import Rewire
from rootmesh.arrays import Floats, Ints
from rootmesh.control.membership import Lineup, no_agents
from rootmesh.control.progress import Event, Progress
from rootmesh.topologies.connectivity import parts
from rootmesh.topologies.schedule import Schedule
from rootmesh.topologies.weights import Weights


def begin_epoch(
    progress: Progress, epoch: int, wanted: Lineup, lost_ranks: list[int], weights: Weights
) -> Ints:
    """Put `wanted` in force from the next slot, and give the agents that come back."""
    membership = progress.membership
    before = membership.in_force.absent
    membership.epoch, membership.in_force, membership.lost_ranks = epoch, wanted, lost_ranks
    membership.parts = 1
    if len(wanted.absent) or len(wanted.retired):
        labels = parts(weights, wanted.absent)
        membership.parts = len(np.unique(labels[labels >= 0]))
    membership.expect_change(progress.slot)
    progress.granted = progress.slot
    progress.traffic.close_epoch()
    back = np.setdiff1d(before, wanted.absent)
    progress.record(Event(progress.slot, "absent", len(np.setdiff1d(wanted.absent, before))))
    progress.record(Event(progress.slot, "back", len(back)))
    return back


def rewire_order(
    progress: Progress, schedule: Schedule, weights: Weights, back: Ints, newcomers: Iterable[range]
) -> Rewire:
    """The order for the epoch in force."""
    lineup, centre = progress.membership.in_force, progress.centre
    joining = no_agents()
    if centre is not None:
        joining = np.concatenate([back, *(np.arange(span.start, span.stop) for span in newcomers)])
    return Rewire(
        epoch=progress.membership.epoch,
        slot=progress.slot,
        weights=weights,
        delivery=_delivery(schedule, weights),
        absent=lineup.absent,
        joining=joining,
        centre=centre if centre is not None else np.empty(0),
        level=progress.pace.level,
        mixing=lineup.mixing,
        accounts=lineup.accounts,
    )


def most_links_out(weights: Weights, ranks: list[range]) -> int:
    """The most links that lead from one rank to others in one phase."""
    if len(ranks) == 1:
        return 0
    starts = np.array([span.start for span in ranks])
    sending, receiving = (
        starts.searchsorted(ends, side="right") for ends in (weights.senders, weights.receivers)
    )
    crossing = (
        phase.links[sending[phase.links] != receiving[phase.links]] for phase in weights.phases
    )
    return max(int(np.bincount(sending[links]).max(initial=0)) for links in crossing)


def _delivery(schedule: Schedule, weights: Weights) -> Floats | None:
    """The measured delivery of each link in use. Measured networks are symmetric: no bypasses."""
    if schedule.delivery is None:
        return None
    return schedule.delivery[schedule.weights.keys().searchsorted(weights.keys())]
