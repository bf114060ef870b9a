"""Notes on nodes whose software differs. They are let in, as each may need a driver of its own."""

from collections import defaultdict
from collections.abc import Iterator

from rootmesh.coordinator.registry import Member, Registry
from rootmesh.transport.software import Software


class Differences:
    def __init__(self, own: Software, registry: Registry) -> None:
        self._own, self._registry = own, registry
        self._by_version: dict[str, set[int]] = defaultdict(set)
        self._by_digest: dict[str, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
        """The ranks that have had each NumPy version and, for each setting, each file."""

    def record(self, member: Member) -> None:
        """Call for every node that takes part. It counts even if another replaces it later."""
        assert member.rank is not None
        software = member.hello.software
        self._by_version[software.numpy].add(member.rank)
        for key, digest in software.files.items():
            self._by_digest[key][digest].add(member.rank)

    def notes(self) -> Iterator[str]:
        for key, groups in self._by_digest.items():
            if key in self._own.files:
                usual, whose = self._own.files[key], "the coordinator's"
            else:
                usual = max(groups, key=lambda digest: len(groups[digest]))
                whose = f"that of {self._agents(groups[usual])}"
            if others := {rank for d, ranks in groups.items() if d != usual for rank in ranks}:
                yield f"For {self._agents(others)}, the file that {key} names differs from {whose}."
        versions = [
            f"{version} for {self._agents(ranks)}"
            for version, ranks in sorted(self._by_version.items())
            if version != self._own.numpy
        ]
        if versions:
            yield (
                f"NumPy is {self._own.numpy} on the coordinator, but {' and '.join(versions)}. "
                "Its random numbers can differ between versions, so the same seed may give "
                "another answer elsewhere."
            )

    def _agents(self, ranks: set[int]) -> str:
        return self._registry.agents(sorted(ranks))
