"""The outcome of a comparison: medians with their spread, as a table, CSV files and plots."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from rootmesh.arrays import Floats, Record
from rootmesh.comparing.plots import error_plot
from rootmesh.comparing.trials import Trial, Variant, run_trials, variants_of
from rootmesh.report import page
from rootmesh.schema.scenario import Scenario
from rootmesh.storage.files import replacing
from rootmesh.text import as_csv, printable, size

_CURVE_POINTS = 60
_ABOUT_TABLE = (
    "Medians over seeds, with the quartiles in brackets. Error is the farthest agent's distance "
    "from the solution that the closing check found, and inf where it found none. Traffic is "
    "between agents, and calls include those for tuning and the check."
)
_ABOUT_PLOTS = "The agents' root mean square error: the median over seeds, and the quartiles."


def compare(
    scenario: Scenario,
    algorithms: Sequence[Any] = (),
    *,
    repeats: int = 5,
    vary: Mapping[str, Sequence[Any]] | None = None,
    executor: Executor | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> "Comparison":
    """Simulate each algorithm with each combination of the values in `vary`, by dotted key.

    Runs go to all cores, or to `executor`. Every variant gets the same `repeats` seeds.
    """
    variants = variants_of(scenario, algorithms, vary or {}, repeats)
    return Comparison(variants, run_trials(variants, repeats, executor, on_progress))


@dataclass(frozen=True, repr=False)
class Comparison:
    variants: list[Variant]
    trials: list[list[Trial]]

    @property
    def runs(self) -> list[Record]:
        """A row for each run."""
        return [
            variant.settings | {"seed": t.seed, "verdict": t.verdict, "cause": t.cause} | t.figures
            for variant, trials in zip(self.variants, self.trials, strict=True)
            for t in trials
        ]

    @property
    def rows(self) -> list[Record]:
        """A row for each variant, with each figure's median and quartiles."""
        rows = []
        for variant, trials in zip(self.variants, self.trials, strict=True):
            converged = sum(trial.verdict == "converged" for trial in trials)
            row: Record = {**variant.settings, "runs": len(trials), "converged": converged}
            for name in trials[0].figures:
                low, median, high = _quartiles([trial.figures[name] for trial in trials]).tolist()
                row |= {name: median, f"{name}_q1": low, f"{name}_q3": high}
            rows.append(row)
        return rows

    def curves(self, against: str) -> list[tuple[Floats, Floats]]:
        """For each variant, points along "slot" or "bytes", and the error's quartiles there."""
        curves = []
        for trials in self.trials:
            spent = np.concatenate([trial.curve[against] for trial in trials])
            points = np.unique(spent[spent > 0])
            if len(points) > _CURVE_POINTS:
                wanted = np.geomspace(points[0], points[-1], _CURVE_POINTS)
                points = np.unique(points[points.searchsorted(wanted).clip(max=len(points) - 1)])
            # A run that has ended keeps its last error.
            errors = [
                t.curve["error"][t.curve[against].searchsorted(points, "right") - 1] for t in trials
            ]
            curves.append((points, _quartiles(errors)))
        return curves

    def figures(self) -> dict[str, Figure]:
        names = [variant.name for variant in self.variants]
        return {
            f"error_by_{against}": error_plot(names, self.curves(against), against)
            for against in ("slot", "bytes")
        }

    def save(self, folder: str | Path) -> None:
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        curves = [
            variant.settings
            | {"against": against, "at": at, "error": median, "q1": low, "q3": high}
            for against in ("slot", "bytes")
            for variant, (points, errors) in zip(self.variants, self.curves(against), strict=True)
            for at, (low, median, high) in zip(points.tolist(), errors.T.tolist(), strict=True)
        ]
        for name, rows in {"comparison": self.rows, "runs": self.runs, "curves": curves}.items():
            with replacing(folder / f"{name}.csv") as file:
                file.write(as_csv(rows[0] if rows else (), map(dict.values, rows)).encode())
        figures = self.figures()
        for name, figure in figures.items():
            figure.savefig(folder / f"{name}.png", dpi=150)
        with replacing(folder / "report.html") as file:
            file.write(page.page("Comparison", self._sections(figures)).encode())

    def __repr__(self) -> str:
        table = [[printable(cell) for cell in row] for row in self._table()]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
        return "\n".join([*lines, "", _ABOUT_TABLE])

    def _repr_html_(self) -> str:
        return page.fragment("Comparison", self._sections(self.figures()))

    def _table(self) -> list[list[str]]:
        keys = list(self.variants[0].settings)
        return [
            [*keys, "converged", "error", "slots", "traffic", "coordinator", "calls", "seconds"]
        ] + [
            [
                *(row[key] for key in keys),
                f"{row['converged']} of {row['runs']}",
                f"{row['error']:.2g} [{row['error_q1']:.2g}, {row['error_q3']:.2g}]",
                f"{row['slots']:,.0f} [{row['slots_q1']:,.0f}, {row['slots_q3']:,.0f}]",
                size(row["bytes"]),
                size(row["coordinator_bytes"]),
                f"{row['calls']:,.0f}",
                f"{row['seconds']:.2g}",
            ]
            for row in self.rows
        ]

    def _sections(self, figures: dict[str, Figure]) -> list[page.Section]:
        header, *rows = self._table()
        titles = ("Error against slots", "Error against traffic")
        return [page.table_section("", header, rows, _ABOUT_TABLE)] + [
            page.figure_section(title, figure, _ABOUT_PLOTS)
            for title, figure in zip(titles, figures.values(), strict=True)
        ]


def _quartiles(values: ArrayLike) -> Floats:
    """Over the first axis. A diverged run counts as infinitely bad, not as missing."""
    # Interpolating between infinities gives NaN, so a huge number stands in for them. It has a
    # weight of at least 1/4 in any quartile that it enters.
    largest = np.finfo(float).max / 4
    bounded = np.nan_to_num(np.asarray(values, float), nan=largest, posinf=largest)
    quartiles = np.quantile(bounded, [0.25, 0.5, 0.75], axis=0)
    return np.where(quartiles < largest / 8, quartiles, np.inf)
