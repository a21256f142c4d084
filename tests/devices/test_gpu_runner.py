import json
import time

from benchmarks.gpu import Step, run

RECORDING = "from benchmarks.measure import record; record('sum', {'value': 1 + 2})"


def test_a_step_that_fails_or_hangs_costs_no_other_its_record(tmp_path):
    steps = {
        "broken": Step(["-c", "raise SystemExit('no kernel')"], 30),
        "hung": Step(["-c", "import time; print('waiting'); time.sleep(60)"], 1),
        "sound": Step(["-c", RECORDING], 30),
    }
    run(steps, tmp_path, tmp_path / "gpu.json", time.monotonic() + 60)
    record = json.loads((tmp_path / "gpu.json").read_bytes())
    assert [step["status"] for step in record.values()] == ["failed", "out of time", "passed"]
    assert record["broken"]["output"] == ["no kernel"]
    assert record["sound"]["sum"]["value"] == 3


def test_nothing_starts_after_the_deadline(tmp_path):
    step = Step(["-c", f"open({str(tmp_path / 'started')!r}, 'w')"], 30)
    record = run({"late": step}, tmp_path, tmp_path / "gpu.json", time.monotonic())
    assert record["late"]["status"].startswith("not started")
    assert not (tmp_path / "started").exists()
