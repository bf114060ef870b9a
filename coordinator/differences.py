"""Notes on nodes whose software differs. They are let in, as each may need a driver of its own."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from rootmesh.transport.software import Software


class Differences:
    def __init__(self, own: Software) -> None:
        self._own = own
        self._by_version: dict[str, set[int]] = defaultdict(set)
        self._by_digest: dict[str, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
        """The ranks that have had each NumPy version and, for each setting, each file."""

    def record(self, rank: int, software: Software) -> None:
        """Call for every node that takes part. It counts even if another replaces it later."""
        self._by_version[software.numpy].add(rank)
        for key, digest in software.files.items():
            self._by_digest[key][digest].add(rank)

    def notes(self, agents: Callable[[set[int]], str]) -> Iterator[str]:
        """`agents` names the agents of some ranks."""
        for key, groups in self._by_digest.items():
            if key in self._own.files:
                usual, whose = self._own.files[key], "the coordinator's"
            else:
                usual = max(groups, key=lambda digest: len(groups[digest]))
                whose = f"that of {agents(groups[usual])}"
            if others := {rank for d, ranks in groups.items() if d != usual for rank in ranks}:
                yield f"For {agents(others)}, the file that {key} names differs from {whose}."
        versions = [
            f"{version} for {agents(ranks)}"
            for version, ranks in sorted(self._by_version.items())
            if version != self._own.numpy
        ]
        if versions:
            yield (
                f"NumPy is {self._own.numpy} on the coordinator, but {' and '.join(versions)}. "
                "Its random numbers can differ between versions, so the same seed may give "
                "another answer elsewhere."
            )
