"""`rootmesh check`: a scenario against the theory's assumptions, without running it."""

from argparse import Namespace
from collections.abc import Iterator

import numpy as np

from rootmesh import catalogue
from rootmesh.agents.block import Block, Position
from rootmesh.agents.orders import Rewire
from rootmesh.cli.commands.arguments import scenario_of
from rootmesh.control.pace import PAPER_PERTURBATION
from rootmesh.control.preparation import conductor_of
from rootmesh.data.networks.network import Finding, examine_network
from rootmesh.data.tables.sources import NotVisibleError
from rootmesh.problems import starting
from rootmesh.problems.base import Facts
from rootmesh.problems.root.settings import MinimizeSettings
from rootmesh.schema.scenario import Bound, Decay, Scenario
from rootmesh.text import printable, show
from rootmesh.topologies.names import a_few, lookalike_notes

_ROUNDING = 1e-12
"""A reset point that lies on the bound may exceed it by this share."""


def execute(arguments: Namespace) -> int:
    for finding in _findings(scenario_of(arguments)):
        show(printable(f"{finding.level:<8} {finding.text}"))
    return 0


def _findings(scenario: Scenario) -> list[Finding]:
    """What holds and what deserves a warning. Whatever a run would refuse is raised."""
    conductor = conductor_of(scenario, lambda: 0.0)
    network = conductor.network
    findings = [Finding("ok", f"Agents: {len(network.names):,} ({a_few(network.names)}).")]
    if network.left_out:
        findings.append(Finding("warning", f"Left out: {a_few(network.left_out)}."))
    findings += [Finding("warning", note) for note in lookalike_notes(network.names)]
    facts = None
    try:
        if not conductor.live:
            block = Block(scenario, network.names, conductor.ranks, 0)
            orders = conductor.conduct({0: Position()})
            order = next(orders)
            while not isinstance(order, Rewire):
                order = orders.send([block.obey(order)])
            facts = conductor.progress.facts
    except NotVisibleError as error:
        findings.append(Finding("warning", f"The data is unchecked. {error}"))
    if facts is not None:
        findings.append(Finding("ok", f"An estimate has {facts.dimension:,} numbers."))
        findings += [Finding("note", note) for note in facts.notes]
    return [*findings, *examine_network(network), *_examine_step(scenario, facts)]


def _examine_step(scenario: Scenario, facts: Facts | None) -> Iterator[Finding]:
    step = scenario.algorithm.step
    if not catalogue.algorithm_class(scenario).uses_step:
        return
    if step is None:
        yield Finding(
            "ok", "A1: the step is automatic. It shrinks as 1/k, and its sum is infinite."
        )
        return
    yield _against_a1(step)
    if isinstance(scenario.problem, MinimizeSettings):
        power = (scenario.problem.perturbation or PAPER_PERTURBATION).power
        if power == 0:
            yield Finding("warning", "The perturbation never shrinks, so its bias stays.")
        elif step.power - power <= 0.5:  # The sum of 1/k^(2p) is finite only for p > 0.5.
            yield Finding(
                "warning",
                "The sum of (step / perturbation)² is infinite, so noise may not die out. "
                "The step's power should exceed the perturbation's by more than 0.5.",
            )
    if facts is not None and catalogue.algorithm_name(scenario) in ("dsaawet", "tracking"):
        reach = float(np.linalg.norm(starting.reset_point(scenario.algorithm, facts)))
        if reach > (first := (scenario.algorithm.bound or Bound()).first) * (1 + _ROUNDING):
            yield Finding(
                "warning",
                f"The reset point's norm, {reach:.3g}, is beyond the first bound, {first:.3g}. "
                "The first slots will go on truncations.",
            )


def _against_a1(step: Decay) -> Finding:
    if step.power == 0:
        return Finding(
            "warning",
            "A1: the step is constant. It can follow a moving root, but noise never dies out.",
        )
    if step.power > 1:
        return Finding(
            "warning",
            "A1: the steps have a finite sum, so agents may stop short. Use a power of at most 1.",
        )
    return Finding("ok", "A1: the step shrinks to zero, and its sum is infinite.")
