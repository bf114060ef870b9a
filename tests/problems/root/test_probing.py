"""The measurements behind tuning and the check, each against an answer known beforehand."""

import numpy as np
import pytest
from cases import rotated

import rootmesh
from rootmesh.agents.block import Block
from rootmesh.problems.base import Facts
from rootmesh.problems.root import krylov, lengths
from rootmesh.problems.root.check.locating import PRECISION
from rootmesh.problems.root.operating_point import Request, measure_at
from rootmesh.problems.root.probing import Prober
from rootmesh.problems.root.slopes import measure_slopes

AGENTS = 6


class Network:
    """Blocks that answer the queries of an inquiry."""

    def __init__(self, function, dimension, kind="root", blocks=2):
        problem = {"kind": kind, "function": function, "dimension": dimension, "vectorized": True}
        scenario = rootmesh.scenario(problem=problem, network={"kind": "ring", "agents": AGENTS})
        spans = [range(n * AGENTS // blocks, (n + 1) * AGENTS // blocks) for n in range(blocks)]
        self.blocks = [Block(scenario, list("abcdef"), spans, rank) for rank in range(blocks)]
        self.cost = kind == "minimize"
        for block in self.blocks:
            block.obey(Facts(dimension=dimension))

    @np.errstate(all="ignore")
    def run(self, inquiry):
        try:
            order = next(inquiry)
            while True:
                order = inquiry.send([block.obey(order).answer for block in self.blocks])
        except StopIteration as end:
            return end.value

    def at(self, centre):
        centre = np.asarray(centre, float)
        request = Request(centre, np.zeros_like(centre), None, self.cost, PRECISION)
        return self.run(measure_at(Prober(1, AGENTS), request))

    def slopes(self, centre):
        return self.run(measure_slopes(self.at(centre), 64, local=True))


def searched(share, guess):
    def measure(which, trial):
        yield from ()
        return share(trial)

    bounds = np.array([[guess], [1e-30], [1e30]])
    with pytest.raises(StopIteration) as end:
        next(lengths.search(measure, *bounds))
    return end.value.value


@pytest.mark.parametrize("guess", [1e-12, 1, 1e12])
@pytest.mark.parametrize("power", [1, 3])
def test_a_search_finds_the_wanted_change_from_any_guess(guess, power):
    assert 1 <= searched(lambda length: (length / 37) ** power, guess).lengths[0] / 37 <= 2


def test_a_search_stops_where_a_function_saturates_or_fails():
    assert 2 < searched(lambda length: 0.1 * np.tanh(length / 5), 1e-3).lengths[0] < 12
    assert 2 < searched(lambda x: np.where(x < 10, x / 100, np.inf), 1e-3).lengths[0] < 10
    assert searched(lambda length: 0 * length, 1).level[0]


@pytest.mark.parametrize("outlier", [0, 1e6])
def test_scatter_is_the_deviation_whatever_an_outlier_reads(outlier):
    def function(agents, x, rng):
        return 1e9 + rng.normal(0, [2, 1e-3], x.shape) + outlier * (agents[:, None] == 4) - x

    scatters = [Network(function, 2, blocks=n).at([1e9, 1e9]).scatter for n in (1, 3)]
    np.testing.assert_allclose(scatters[0], [2, 1e-3], rtol=0.4 if outlier else 0.15)
    np.testing.assert_array_equal(*scatters)


@pytest.mark.parametrize("kind", ["root", "minimize"])
def test_the_jacobian_is_right_in_any_units(kind):
    hessian, units = rotated([1, 30, 1e4])[0], np.array([1e-6, 1, 1e6])

    def function(agents, x, rng):
        offsets = agents[:, None] - x / units
        value = (
            offsets @ hessian / units
            if kind == "root"
            else (offsets @ hessian * offsets).sum(1) / 2
        )
        return value + rng.normal(0, 0.1, value.shape) / (units if kind == "root" else 1)

    slopes = Network(function, 3, kind).slopes(2.4 * units)
    inverse = slopes.newton / units / units[:, None]
    np.testing.assert_allclose(inverse, np.linalg.inv(hessian), atol=1e-4)
    assert slopes.unstable is None and not slopes.noisy


def test_a_weak_slope_shows_through_noise_that_does_not_cancel():
    (hessian, axes), outside = rotated([1, 100]), np.random.default_rng(0)
    network = Network(lambda a, x, rng: outside.normal(size=x.shape) - x @ hessian, 2)
    assert axes[0] @ network.slopes([0, 0]).newton @ axes[0] == pytest.approx(1, rel=0.3)


@pytest.mark.parametrize("weakest", [0, -1e-6])
def test_a_level_or_unstable_direction_is_found(weakest):
    hessian, axes = rotated([weakest, 1, 5])
    slopes = Network(lambda a, x, rng: (a[:, None] - x) @ hessian, 3).slopes([2.5] * 3)
    found = slopes.unstable if weakest else next(x.direction for x in slopes.lines() if not x.slope)
    assert abs(found @ axes[0]) == pytest.approx(np.linalg.norm(found), rel=1e-4)


def test_gmres_solves_in_few_directions():
    hessian = rotated(np.geomspace(1, 10, 300))[0]
    network = Network(lambda a, x, rng: (a[:, None] - x) @ hessian, 300)
    here = network.at(np.zeros(300))
    scales = network.run(krylov.measure_scales(here, 64))
    space = network.run(krylov.span(scales, here.residual / scales.rows, 256, 1e-6))
    np.testing.assert_allclose(space.solved.step * scales.columns, 2.5, atol=1e-4)
    assert len(space.directions) <= 40 and space.unstable is None
