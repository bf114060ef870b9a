"""The features h(x) of a model, and the scaling of its targets."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property

import numpy as np
from msgspec import Struct, structs

from rootmesh.arrays import Floats, Ints, Record
from rootmesh.problems.regression.features.ranges import Ranges
from rootmesh.problems.regression.features.wavelets import family

MOST_FACTORS = 3
_CHUNK_FLOATS = 500_000

Group = tuple[tuple[int, int], ...]
"""Pairs of an input and a level. Its features are all products of one translate from each."""


@dataclass(frozen=True, eq=False)
class Basis:
    """h(x) = [1, (x − mean) · trend, the features of each group times its gain]."""

    mean: Floats
    trend: Floats
    ranges: Ranges
    target_mean: Floats
    target_scale: Floats
    wavelet: str
    groups: list[Group] = field(default_factory=list)
    gains: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def trend_size(self) -> int:
        """The features that are linear in x, the constant among them."""
        return 1 + int(self.trend.shape[1])

    @property
    def unused_inputs(self) -> Ints:
        """Those that are constant, or restate others."""
        return np.flatnonzero(~self.trend.any(axis=1))

    @cached_property
    def group_sizes(self) -> Ints:
        return np.array([self.size_of(group) for group in self.groups], np.int64)

    @property
    def size(self) -> int:
        return self.trend_size + int(self.group_sizes.sum())

    @property
    def levels(self) -> int:
        return max([0, *(level for group in self.groups for _, level in group)])

    def size_of(self, group: Group) -> int:
        return int(np.prod([family(self.wavelet).size(level) for _, level in group]))

    def with_groups(self, groups: list[Group], gains: Floats | None = None) -> "Basis":
        return replace(self, groups=groups, gains=np.ones(len(groups)) if gains is None else gains)

    def features(self, inputs: Floats) -> Floats:
        """A row of features for each row of inputs."""
        by_feature = np.empty((self.size, len(inputs)))
        by_feature[0] = 1
        by_feature[1 : self.trend_size] = ((inputs - self.mean) @ self.trend).T
        if self.groups:
            self._fill_groups(self.ranges.to_unit(inputs), by_feature[self.trend_size :])
        return by_feature.T

    def _fill_groups(self, units: Floats, out: Floats) -> None:
        @cache
        def atoms(column: int, level: int) -> Floats:
            return family(self.wavelet).atoms(units[:, column], level)

        ends = np.cumsum(self.group_sizes)
        for group, gain, end in zip(self.groups, self.gains, ends, strict=True):
            product = gain * atoms(*group[0])
            for factor in group[1:]:
                product = np.concatenate(product[:, None] * atoms(*factor))
            out[end - len(product) : end] = product

    def chunks(self, rows: Floats) -> Iterator[Floats]:
        """The rows in pieces whose features take little memory."""
        length = max(256, _CHUNK_FLOATS // self.size)
        return (rows[start : start + length] for start in range(0, len(rows), length))

    def examples(self, rows: Floats) -> Iterator[tuple[Floats, Floats, Floats]]:
        """Inputs, features and standardised targets of a table that ends in its targets."""
        for chunk in self.chunks(rows):
            inputs, targets = chunk[:, : len(self.mean)], chunk[:, len(self.mean) :]
            yield inputs, self.features(inputs), (targets - self.target_mean) / self.target_scale

    def packed(self) -> "PackedBasis":
        groups = np.full((len(self.groups), MOST_FACTORS, 2), -1)
        for row, group in zip(groups, self.groups, strict=True):
            row[: len(group)] = group
        values: Record = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        values.update(ranges=np.array(self.ranges), groups=groups)
        return PackedBasis(**values)


class PackedBasis(Struct, frozen=True):
    """A basis as plain arrays, as a query, a checkpoint and a model's file hold it."""

    mean: Floats
    trend: Floats
    ranges: Floats
    target_mean: Floats
    target_scale: Floats
    wavelet: str
    groups: Ints
    gains: Floats

    def unpacked(self) -> Basis:
        groups = [
            tuple((column, level) for column, level in group if column >= 0)
            for group in self.groups.tolist()
        ]
        unpacked: Record = {
            "ranges": Ranges(*self.ranges),
            "groups": groups,
            "wavelet": str(self.wavelet),
        }
        return Basis(**structs.asdict(self) | unpacked)
