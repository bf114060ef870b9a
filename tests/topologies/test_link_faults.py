import subprocess
import sys

import numpy as np
import pytest

from rootmesh.agents.faults import crashes, link_faults
from rootmesh.errors import InputError
from rootmesh.schema.scenario import Crash, Delay, Loss, Partition
from rootmesh.topologies.faults import FaultInjector
from rootmesh.topologies.names import Numbered

AGENTS = 12
RECEIVERS, SENDERS = np.nonzero(~np.eye(AGENTS, dtype=bool))


def history(faults, slots=2000, delivery=None, seed=0):
    injector = FaultInjector(seed, AGENTS, SENDERS, RECEIVERS, faults, delivery)
    return np.array([injector.delays(slot) for slot in range(1, slots + 1)])


def test_losses_and_delays_depend_on_neither_the_subset_nor_the_order_of_calls():
    faults = [
        Loss(probability=0.1),
        Loss(first=20, last=450, senders=list(range(8)), probability=0.4, burst=60),
        Delay(first=5, slots=(1, 4)),
        Partition(first=100, last=120, agents=[1, 2]),
    ]
    rng = np.random.default_rng(0)
    delivery = rng.uniform(0.7, 1, len(SENDERS))
    whole = history(faults, 500, delivery)
    some = rng.permutation(len(SENDERS))[:30]
    injector = FaultInjector(0, AGENTS, SENDERS[some], RECEIVERS[some], faults, delivery[some])
    for slot in np.repeat(rng.permutation(500) + 1, 2).tolist():
        assert np.array_equal(injector.delays(slot), whole[slot - 1, some])
    assert not np.array_equal(whole, history(faults, 500, delivery, seed=1))


def test_losses_are_independent_across_links_slots_and_faults():
    lost = history([Loss(probability=0.5)] * 2) < 0
    assert lost.mean() == pytest.approx(0.75, abs=0.005)
    correlations = np.corrcoef(np.hstack([lost[1:], lost[:-1]]).T)
    assert np.abs(correlations - np.eye(len(correlations))).max() < 0.12


@pytest.mark.parametrize(("probability", "burst", "length"), [(0.3, 20, 20), (0.8, 2, 5)])
def test_bursts_have_the_rate_and_length_asked_for(probability, burst, length):
    lost = history([Loss(probability=probability, burst=burst)], 4000) < 0
    assert lost.mean() == pytest.approx(probability, abs=0.015)
    assert lost.sum() / (lost[1:] & ~lost[:-1]).sum() == pytest.approx(length, rel=0.05)


def test_delays_are_uniform_on_the_links_listed():
    late = history([Delay(receivers=[0], slots=(2, 5))])
    assert not late[:, RECEIVERS != 0].any()
    shares = np.bincount(late[:, RECEIVERS == 0].ravel()) / late[:, RECEIVERS == 0].size
    np.testing.assert_allclose(shares, [0, 0, 0.25, 0.25, 0.25, 0.25], atol=0.015)


def test_each_link_loses_at_its_measured_rate():
    delivery = np.linspace(0, 1, len(SENDERS))
    arrived = (history([], delivery=delivery) == 0).mean(axis=0)
    np.testing.assert_allclose(arrived, delivery, atol=0.045)
    assert (arrived[0], arrived[-1]) == (0, 1)


def test_a_partition_cuts_both_ways_from_its_first_slot_to_its_last():
    cut = Partition(first=3, last=4, agents=[0, 1])
    injector = FaultInjector(0, AGENTS, SENDERS, RECEIVERS, [cut], None)
    assert injector.delays(2) is None and injector.delays(5) is None
    for slot in 3, 4:
        assert np.array_equal(injector.delays(slot) == -1, (SENDERS < 2) != (RECEIVERS < 2))


def test_names_become_numbers(scenario):
    faulty = scenario(faults=[Crash(agents=[30], first=5), Loss(probability=1, senders=["30", 10])])
    (outage,) = crashes(faulty.faults, ["10", "20", "30"])
    (loss,) = link_faults(faulty.faults, ["10", "20", "30"])
    assert (outage.agents.tolist(), outage.first, outage.last) == ([2], 5, None)
    assert (loss.senders, loss.receivers) == ([0, 2], None)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (Crash(agents=[4, "x"]), "not in the network: 4, x"),
        (Crash(agents=[1], first=5, last=4), "ends before it starts"),
        (Delay(slots=(3, 1)), r"Write \[1, 3\]"),
        (Loss(probability=0.1, senders=[]), "is empty"),
        (Partition(agents=[0, 1, 2, 3]), "every agent"),
    ],
)
def test_bad_faults_are_refused(scenario, fault, message):
    resolve = crashes if isinstance(fault, Crash) else link_faults
    with pytest.raises(InputError, match=message):
        resolve(scenario(faults=[fault]).faults, Numbered(4))


def test_nodes_get_faults_and_weights_without_heavy_libraries():
    code = (
        "import sys, rootmesh.agents.faults, rootmesh.topologies.weights;"
        "assert not {'scipy', 'pandas', 'networkx'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
