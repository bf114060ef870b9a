import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from report import runs

import rootmesh
from rootmesh.launch.saving import save

pytestmark = pytest.mark.slow

CUT_OFF_LABELS = """() => [...document.querySelectorAll("svg text")].filter((text) => {
    const inner = text.getBoundingClientRect(), outer = text.closest("svg").getBoundingClientRect();
    return inner.left < outer.left - 1 || inner.right > outer.right + 1
        || inner.top < outer.top - 2 || inner.bottom > outer.bottom + 2;
}).map((text) => text.textContent)"""


def wait_for(tab, selector, text, seconds=60):
    tab.locator(selector).filter(has_text=text).first.wait_for(timeout=1000 * seconds)


@pytest.mark.parametrize("name", runs.SCENARIOS)
def test_the_report_fetches_nothing_and_fits_desk_and_phone(tab, tmp_path, name):
    result, requests, complaints = runs.result_of(name), [], []
    save(result, tmp_path)
    tab.on("request", lambda request: requests.append(request.url))
    tab.on("console", lambda message: complaints.append(message.text))
    tab.goto(url := (tmp_path / "report.html").as_uri())
    assert ([r for r in requests if not r.startswith("data:")], complaints) == ([url], [])
    assert result.reason in tab.inner_text(".verdict")
    assert tab.locator("svg").count() >= 2
    assert tab.evaluate(CUT_OFF_LABELS) == []
    for width in (1280, 380):
        tab.set_viewport_size({"width": width, "height": 800})
        assert tab.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize("name", ["faulty", "pca", "regression", "overflowed", "dense", "many"])
def test_the_live_page_draws_every_kind_of_run(tab, live, name):
    with live() as (watch, url):
        result = rootmesh.simulate(runs.SCENARIOS[name](), watch=watch)
        tab.goto(url)
        wait_for(tab, "#title", f"{len(result.names):,} agents")
        assert tab.locator("#estimates").is_visible()
        assert tab.locator("#tiles b, img").count() == 0
        if name == "pca":
            assert "<b>north</b>" in tab.inner_text("#tiles")
    wait_for(tab, "#stage", "Ended")


def test_the_live_page_says_when_the_coordinator_is_unreachable_or_has_failed(tab, live):
    with pytest.raises(rootmesh.RunError), live() as (_, url):
        tab.goto(url)
        wait_for(tab, "#stage", "Starting")
        tab.context.set_offline(True)
        wait_for(tab, "#stage", "Unreachable")
        tab.context.set_offline(False)
        wait_for(tab, "#stage", "Starting")
        raise rootmesh.RunError("No agent is left.")
    wait_for(tab, "#stage", "Failed")


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_the_live_page_shows_a_lost_node_within_five_seconds(
    tab, live, tmp_path, monkeypatch, blow
):
    def observe(agent, x, rng):
        if not (mark := tmp_path / str(agent)).exists():
            mark.write_text(str(os.getpid()))
        return 1 - x + rng.normal()

    problem = {"kind": "root", "function": observe, "dimension": 1}
    network = {"kind": "ring", "agents": 3}
    # Otherwise a local run waits for a frozen node, and starts a killed one again.
    monkeypatch.setattr("rootmesh.launch.launcher._RESTARTS", 0)
    scenario = rootmesh.scenario(
        problem=problem, network=network, slots=100_000, period=0.01, deadline=3
    )
    seen_enough = threading.Event()
    with live() as (show, url), ThreadPoolExecutor(1) as thread:

        def watch(snapshot):
            show(snapshot)
            if seen_enough.is_set():
                snapshot.conductor.stop()

        tab.goto(url)
        running = thread.submit(rootmesh.run, scenario, processes=3, watch=watch)
        try:
            wait_for(tab, "#counts", "3 up")
            tab.locator("#disagreement").wait_for(timeout=60_000)
            wait_for(tab, "#figures", "slots a second")
            node = int((tmp_path / "1").read_text())
            os.kill(node, blow)
            try:
                wait_for(tab, "#tiles span", "1: gone" if blow == signal.SIGKILL else "1: ", 5)
                wait_for(tab, "#tiles span", "1: gone")
            finally:
                if blow == signal.SIGSTOP:
                    os.kill(node, signal.SIGKILL)
        finally:
            seen_enough.set()
        assert running.result().absent == ["1"]
    wait_for(tab, "#stage", "Ended")
