"""Which node process holds which rank."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from rootmesh.arrays import Ints
from rootmesh.errors import InputError, RunError
from rootmesh.topologies.names import a_few
from rootmesh.transport.messages import Hello
from rootmesh.transport.timing import Timing

_FORGOTTEN_AFTER = 60.0
_NAMES_SHOWN = 12


class Claim(IntEnum):
    """How much a node cares which rank it gets."""

    NONE = 0
    REMEMBERED = 1
    FIRM = 2


@dataclass(eq=False)
class Member:
    identity: bytes
    hello: Hello
    claim: Claim
    wish: int | None
    came_at: float
    heard_at: float
    rank: int | None = None
    ready: bool = False
    """It has loaded its rank's block, and `hello` tells where that stands."""
    playing: bool = False
    """The conductor counts on it."""
    proven: bool = False
    """It has finished a window, so its input is sound."""
    overdue: bool = False
    """It has been silent for longer than any deadline."""

    @property
    def last_epoch(self) -> int:
        return max(position.epoch for position in (self.hello.position, *self.hello.saved))


@dataclass(frozen=True)
class Seated:
    member: Member
    replaced: Member | None


@dataclass(frozen=True)
class Refused:
    member: Member
    reason: str


class Registry:
    def __init__(self, names: Sequence[str], ranks: list[range], timing: Timing) -> None:
        self._names, self._ranks, self._timing = names, ranks, timing
        self.starts = [span.start for span in ranks]
        self.members: dict[bytes, Member] = {}
        self.holders: dict[int, Member] = {}
        self.given_up: dict[int, InputError | RunError] = {}
        """The ranks that no node will come for any more, and what ended the last one."""

    def enter(self, identity: bytes, hello: Hello) -> Member:
        """Raises InputError for an agent that does not exist."""
        names, now = self._names, self._timing.listened
        if hello.agent is not None and hello.agent not in names:
            raise InputError(f"There is no agent {hello.agent!r}. The agents are {a_few(names)}.")
        member = self.members[identity] = Member(identity, hello, Claim.NONE, None, now, now)
        for claim, name in (
            (Claim.FIRM, hello.agent),
            (Claim.FIRM, hello.data_name),
            (Claim.REMEMBERED, hello.last_agent),
        ):
            if name is not None and name in names:
                place = bisect_right(self.starts, names.index(name))
                member.claim, member.wish = claim, place - 1
                break
        return member

    def remove(self, member: Member) -> None:
        self.members.pop(member.identity, None)
        if member.rank is not None and self.holders.get(member.rank) is member:
            del self.holders[member.rank]

    def silence(self, member: Member) -> float:
        return self._timing.listened - member.heard_at

    def silent(self, member: Member) -> bool:
        return self.silence(member) > self._timing.suspicion

    def ready(self) -> dict[int, Member]:
        return {
            rank: member
            for rank, member in sorted(self.holders.items())
            if member.ready and not self.silent(member)
        }

    def loading(self) -> bool:
        """Whether a node has been given a rank and is still reading its data."""
        return any(not m.ready and not self.silent(m) for m in self.holders.values())

    def all_down(self, ranks: Iterable[int], down: Ints) -> bool:
        """Whether every agent of these ranks is among `down`."""
        return all(np.isin(self._ranks[rank], down).all() for rank in ranks)

    def assign(self, gathering: bool) -> Iterator[Seated | Refused]:
        """Worker those who wait. While nodes gather, a weaker claim gives way to a stronger one."""
        waiting = [member for member in self.members.values() if member.rank is None]
        for member in sorted(waiting, key=lambda member: -member.claim):
            if self.silent(member):
                if self.silence(member) > _FORGOTTEN_AFTER:
                    self.remove(member)
            elif member.wish is None:
                if (rank := self._free_rank()) is not None:
                    yield self._rank(member, rank)
            elif change := self._contest(member, member.wish, gathering):
                yield change

    def _contest(self, member: Member, rank: int, gathering: bool) -> Seated | Refused | None:
        holder = self.holders.get(rank)
        if holder is None or self.silent(holder) or (gathering and holder.claim < member.claim):
            return self._rank(member, rank)
        # The holder may be this node's former self, whose last heartbeats are still arriving.
        if holder.heard_at < member.came_at + self._timing.suspicion:
            return None
        if member.claim is Claim.FIRM:
            taken = f"The name {self._describe([rank])} is taken"
            return Refused(member, f"{taken} by a running node, at {holder.hello.address}.")
        member.claim, member.wish = Claim.NONE, None
        return None

    def _free_rank(self) -> int | None:
        empty = (rank for rank in range(len(self._ranks)) if rank not in self.holders)
        deserted = (rank for rank, holder in self.holders.items() if self.silent(holder))
        rank = next(empty, None)
        return next(deserted, None) if rank is None else rank

    def _rank(self, member: Member, rank: int) -> Seated:
        # Should the old holder speak again, it is a stranger who has to say hello.
        if replaced := self.holders.get(rank):
            self.remove(replaced)
        self.holders[rank], member.rank = member, rank
        return Seated(member, replaced)

    def _describe(self, ranks: Sequence[int]) -> str:
        """The agents of some ranks, for a message."""
        names, parts = self._names, []
        for rank in ranks[:_NAMES_SHOWN]:
            span = self._ranks[rank]
            parts.append(names[span[0]] + (f" to {names[span[-1]]}" if len(span) > 1 else ""))
        more = len(ranks) - _NAMES_SHOWN
        return ", ".join(parts) + (f" and {more:,} more" if more > 0 else "")

    def agents(self, ranks: Sequence[int]) -> str:
        several = len(ranks) > 1 or len(self._ranks[ranks[0]]) > 1
        return f"agent{'s' * several} {self._describe(ranks)}"

    def node_of(self, member: Member) -> str:
        assert member.rank is not None
        return f"The node of {self.agents([member.rank])}"
