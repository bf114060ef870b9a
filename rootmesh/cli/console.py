"""What the commands that run a scenario show while it runs and when it ends."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rootmesh.control.result import Result
from rootmesh.control.snapshot import Snapshot, Watch
from rootmesh.launch.folders import STATE
from rootmesh.launch.saving import REPORT, save_numbers, save_report
from rootmesh.report.summary import summary
from rootmesh.text import show


@contextmanager
def watching(live: str | None) -> Iterator[Watch]:
    """The progress bar, and the live page if `live` gives it an address."""
    with ExitStack() as stack:
        watches = []
        if live is not None:
            from rootmesh.live import serving

            watches.append(stack.enter_context(serving(live)))
        watches.append(stack.enter_context(progress_bar()))

        def watch(snapshot: Snapshot) -> None:
            for each in watches:
                each(snapshot)

        yield watch


@contextmanager
def attending(live: str | None, folder: Path) -> Iterator[tuple[Watch, Callable[[Result], None]]]:
    """What a coordinator calls while it runs, and what it calls with its result."""
    with ExitStack() as shown:

        def end(result: Result) -> None:
            shown.close()
            deliver(result, folder)

        yield shown.enter_context(watching(live)), end


@contextmanager
def progress_bar() -> Iterator[Watch]:
    """A bar on a terminal. Logs and pipes get none."""
    if not sys.stderr.isatty():
        yield lambda snapshot: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (BarColumn(), TextColumn("{task.description}"), TimeElapsedColumn())
    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    # Rich moves what it redirects to standard error, so a pipe or a file must be left alone.
    shared = sys.stdout.isatty()
    with Progress(
        *columns, console=console, transient=True, refresh_per_second=5, redirect_stdout=shared
    ) as bar:
        task = bar.add_task("starting", total=None)

        def watch(snapshot: Snapshot) -> None:
            conductor = snapshot.conductor
            slot, total = conductor.progress.slot, conductor.scenario.slots
            text = f"slot {slot:,}" + (f" of {total:,}" if total else "")
            if (review := conductor.monitor.latest) is not None:
                text += f", disagreement {review.disagreement:.2g}"
            if missing := sum(state != "up" for state in snapshot.states):
                text += f", {missing} of {len(snapshot.states)} nodes missing"
            bar.update(task, completed=slot, total=total, description=text)

        yield watch


def close(result: Result, folder: Path) -> int:
    """Sum up and save a result, and give the exit code."""
    deliver(result, folder)
    return present(result, folder)


def deliver(result: Result, folder: Path) -> None:
    """Print the answer and save it. If one of the two fails, the other is still done."""
    try:
        show(summary(result))
    finally:
        save_numbers(result, folder)


def present(result: Result, folder: Path) -> int:
    """The part of `close` that can wait until a run's nodes have been sent home."""
    save_report(result, folder)
    show(f"\nResults are in {folder}")
    if (folder / REPORT).exists():
        show(f"See the run in pictures: {folder / REPORT}")
    if result.cause == "interrupted" and (folder / STATE).is_dir():
        show("To go on with it, give the same command with --resume.")
    return 0 if result.converged else 1
