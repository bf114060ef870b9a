"""`rootmesh predict`."""

import csv
import io
import math
import sys
from argparse import Namespace

import numpy as np

from rootmesh.problems.regression.model import Model
from rootmesh.text import as_cell, show


def execute(arguments: Namespace) -> int:
    model = Model.load(arguments.folder)
    inputs = model.read(arguments.file)
    with np.errstate(all="ignore"):
        predictions = model.predict(inputs).reshape(len(inputs), len(model.targets))
    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow(map(as_cell, model.targets))
    writer.writerows([_number(value) for value in row] for row in predictions.tolist())
    show(table.getvalue(), end="")
    whole = np.isfinite(inputs).all(axis=1)
    outside = whole & ((inputs < model.low) | (inputs > model.high)).any(axis=1)
    for rows, remark in (
        (~whole, "Rows with a gap, and so with an empty prediction"),
        (outside, "Rows outside the training range, where only the linear trend goes on"),
    ):
        if rows.any():
            print(f"{remark}: {rows.sum():,} of {len(inputs):,}.", file=sys.stderr)
    return 0


def _number(value: float) -> str:
    return repr(value) if math.isfinite(value) else ""
