"""`rootmesh predict`."""

import csv
import math
import os
import sys
from argparse import Namespace

import numpy as np

from rootmesh.core.regression.model import Model
from rootmesh.text import as_cell


def execute(arguments: Namespace) -> int:
    model = Model.load(arguments.folder)
    inputs = model.read(arguments.file)
    with np.errstate(all="ignore"):
        predictions = model.predict(inputs).reshape(len(inputs), len(model.targets))
    writer = csv.writer(sys.stdout, lineterminator="\n")
    try:
        writer.writerow(map(as_cell, model.targets))
        writer.writerows([_number(value) for value in row] for row in predictions.tolist())
        sys.stdout.flush()
    except BrokenPipeError:
        # A reader such as `head` has all it wants. Python would complain again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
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
