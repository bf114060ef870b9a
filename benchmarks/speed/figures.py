"""Printing a measured figure beside its target."""

import operator

_TESTS = {"≤": operator.le, "≥": operator.ge}
missed = []


def written(figure):
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"


def report(what, value, sign=None, target=None, detail=""):
    goal = ""
    if sign:
        met = _TESTS[sign](value, target)
        goal = f"{sign} {target:g}{'' if met else ' MISSED'}"
        if not met:
            missed.append(what)
    print(f"{what:<58}{written(value):>9}  {goal:<14}{detail}", flush=True)
