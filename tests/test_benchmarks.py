"""The benchmarks' own machinery, on data too small to be worth timing."""

import importlib
from pathlib import Path

import numpy as np
import pytest

CALLS = ["fit", "kneighbors", "fit+predict", "predict_proba"]


@pytest.fixture
def race(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    race = importlib.import_module("benchmarks.race")
    # Importing the other peers would load their thread pools into every later test.
    monkeypatch.setattr(
        "benchmarks.peers.is_installed", lambda module: module.startswith(("scipy", "sklearn."))
    )
    monkeypatch.setattr(race, "PAUSE_SECONDS", 0)
    monkeypatch.setattr("benchmarks.timing.COLD_PAUSE_SECONDS", 0)
    return race


@pytest.mark.parametrize("call", CALLS)
def test_a_race_reports_the_fastest_peer(race, call):
    result = race.race(race.Workload("duplicates", 500, 3, 40, call=call, dtype="u1"), seed=0, budget=0)
    assert result.rival_seconds == result.details[result.rival] == min(result.details.values())


def test_real_data_is_raced_in_every_way_and_summed_up_apart(race, tmp_path, capsys):
    pytest.importorskip("pandas")
    from benchmarks import results, workloads

    rng = np.random.default_rng(0)
    np.savez(tmp_path / "mine.npz", X=rng.random((300, 6)), y=rng.integers(3, size=300))
    mine = [workload for workload in workloads.real_workloads([tmp_path]) if "mine" in workload.name]
    assert {(use.holder, use.cold) for use in mine} == {("array", False), ("array", True), ("pandas", False)}
    real = [race.race(workload, seed=0, budget=0) for workload in mine]
    results.print_summary([*real, results.Result("generated", 1, "peer", 77, None)], None)
    mean = np.prod([result.ratio for result in real]) ** (1 / len(real))
    printed = capsys.readouterr().out
    assert f"Real data, geometric mean of {len(real)}: {mean:.2f}" in printed
    assert "Generated data, geometric mean of 1: 77.00" in printed


def test_scores_are_raced_by_group_and_name_and_must_agree(race):
    from benchmarks import scores

    workload = next(scores.GROUPS["small"](0))
    assert scores.measure(workload, budget=0).rival == "scikit-learn"
    found = scores.run(["small", "roc_curve, 1,000 rows, w"], is_quick=True)
    assert [result.name for result in found] == ["roc_curve, 1,000 rows, weighted"]
    workload.ours = lambda: np.zeros((2, 2))
    with pytest.raises(AssertionError, match="differs"):
        scores.measure(workload, budget=0)


@pytest.mark.parametrize("call", CALLS[1:])
def test_a_wrong_answer_stops_the_run(race, call):
    workload = race.Workload("normal", 500, 3, 40, batch=10, call=call)
    dataset = workload.load(seed=0)
    _, model, answers = race.time_cknn(workload, dataset, budget=0)
    race.check_answers(model, answers, dataset, workload)
    first = answers[0][1] if call == "kneighbors" else answers[0]
    first[0] = np.add(first[0], 1) % 500
    with pytest.raises(AssertionError):
        race.check_answers(model, answers, dataset, workload)
