"""Printing a measured figure beside its target."""

import operator

_TESTS = {"≤": operator.le, "≥": operator.ge}
missed = []


def report(what, value, sign=None, target=None, detail=""):
    goal = ""
    if sign:
        met = _TESTS[sign](value, target)
        goal = f"{sign} {target:g}{'' if met else ' MISSED'}"
        if not met:
            missed.append(what)
    print(f"{what:<58}{value:>9.3g}  {goal:<14}{detail}", flush=True)
