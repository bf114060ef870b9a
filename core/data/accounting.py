"""What became of every line and column of the data, be it stored or live."""

from collections import Counter

import numpy as np

from rootmesh.core.orders import Record
from rootmesh.topologies.names import a_few


def pool_accounts(answers: list[Record], columns: list[str]) -> tuple[Record, list[str]]:
    """The account of all blocks together: as plain values, and in sentences."""
    used, left_out = (sum(int(a[key].sum()) for a in answers) for key in ("sizes", "left_out"))
    totals = np.sum([[0] * len(columns), *(a["gaps"] for a in answers if a["left_out"].any())], 0)
    gaps = dict(zip(columns, totals.tolist(), strict=True))
    # Blocks that share a table all report it, under one name.
    tables = {name: lines for answer in answers for name, lines in answer["skipped"].items()}
    lines = dict(sorted(sum(map(Counter, tables.values()), Counter[str]()).items()))
    unused = {name: why for answer in answers for name, why in answer["unused"].items()}

    notes = [f"Rows used: {used:,}, with none left out."]
    if worst := (+Counter(gaps)).most_common():
        notes = [
            f"Rows used: {used:,}. Left out for a gap: {left_out:,}, most often in {worst[0][0]}.",
            f"Gaps by column: {a_few([f'{name} {count:,}' for name, count in worst])}.",
        ]
    if set(lines) - {"header"}:
        counts = ", ".join(f"{reason} {count:,}" for reason, count in lines.items())
        notes.append(f"Other lines, not used: {counts}.")
    for reason in sorted(set(unused.values())):
        names = [name for name in unused if unused[name] == reason]
        notes.append(f"Columns not used, since they {reason}: {a_few(names)}.")
    rows = {"rows_used": used, "rows_with_gaps": left_out, "gaps": gaps}
    return rows | {"other_lines": lines, "unused_columns": unused}, notes
