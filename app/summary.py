"""A result in a few lines of text."""

import numpy as np

from rootmesh.core.result import Result
from rootmesh.text import printable, size, vector


def summary(result: Result) -> str:
    settings, faults = result.settings, result.faults
    headline = (
        result.verdict if result.cause == result.verdict else f"{result.verdict} ({result.cause})"
    )
    facts = {
        "Run": (
            f"{settings['problem']['kind']} by {settings['algorithm']['name']}, "
            f"{len(result.names):,} agents, {settings['network']['kind']} network"
        ),
        "Slots": f"{result.slots:,} in {result.seconds:.3g} s",
    }
    if np.isfinite(result.estimate).all():
        facts["Weights" if result.model else "Estimate"] = vector(result.estimate.tolist())
        facts["Disagreement"] = f"{result.disagreement:.2g}"
    if result.truncations.any():
        facts["Truncations"] = f"{result.truncations.max():,}"
    traffic = result.traffic
    facts["Traffic"] = f"{traffic['messages']:,} messages, {size(traffic['bytes'])}"
    troubles = {
        "messages lost": faults["lost"],
        "observations skipped": faults["skipped"],
        "links retired": faults["retired"],
        "deadlines missed": result.missed,
        "bad messages dropped": faults.get("dropped", 0),
    }
    if any(troubles.values()):
        facts["Faults"] = ", ".join(f"{n:,} {what}" for what, n in troubles.items() if n)
    lines = [f"{headline.capitalize()}. {result.reason}", ""]
    lines += [f"  {label:<13}{text}" for label, text in facts.items()]
    return printable("\n".join([*lines, *([""] if result.notes else []), *result.notes]))
