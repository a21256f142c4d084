"""The GPU tests and benchmarks in one go, within 8 minutes and without downloads: `python -m benchmarks.gpu`.

This file needs only the standard library: it installs what the machine lacks from the wheels that --pack fetched.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from importlib.metadata import distributions
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

ROOT = Path(__file__).parents[1]
WHEELS = ROOT / ".wheels"
SMALL = """accelerate adversarial-robustness-toolbox annotated-types babel chardet eagerpy foolbox pi-heif pyautoattack
pydantic pydantic-core pytorch-crf rjieba ruamel.yaml ttach typing-inspection"""
"""Fetched without what they need, since some of them need torch."""
USUAL = """gitpython hypothesis lazy-loader matplotlib onnx onnxruntime opencv-python-headless psutil pytest requests
scikit-learn tabulate"""
_LIMIT = 8 * 60 - 10


class Step(NamedTuple):
    arguments: list[str]
    seconds: float


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "benchmarks/results/gpu.json")
    parser.add_argument(
        "--pack", metavar="PYTHON", help="only fetch the wheels for that version of Python, such as 3.12"
    )
    parser.add_argument("--small", action="store_true", help="with --pack: leave out SciPy, pytest and the like")
    parser.add_argument("--rehearse", action="store_true", help="try the steps on the CPU, at tiny sizes")
    options = parser.parse_args()
    if options.pack:
        pack(options.pack, options.small)
        return
    deadline = time.monotonic() + _LIMIT
    with tempfile.TemporaryDirectory() as scratch:
        record = run(steps(Path(scratch), options.rehearse), Path(scratch), options.out, deadline)
    if failed := [name for name, step in record.items() if step["status"] != "passed"]:
        sys.exit(f"error: {', '.join(failed)} did not pass; see {options.out}")


def pack(python: str, small: bool) -> None:
    platforms = [f"--platform=manylinux{tag}_x86_64" for tag in ("_2_28", "_2_27", "_2_17", "2014")]
    fetch = ["download", f"--dest={WHEELS}", "--only-binary=:all:", f"--python-version={python}", *platforms]
    build = ["wheel", f"--wheel-dir={WHEELS}", "--no-deps", "grad-cam"]  # it is published only as source
    for job in [build, [*fetch, "--no-deps", *SMALL.split()], *([] if small else [[*fetch, *USUAL.split()]])]:
        subprocess.run([sys.executable, "-m", "pip", *job, "--quiet", "-c", ROOT / "constraints.txt"], check=True)
    for wheel in WHEELS.glob("pyautoattack-*.whl"):
        _drop_examples(wheel)


def _drop_examples(wheel: Path) -> None:
    """Their weights are two thirds of all that is carried."""
    with ZipFile(wheel) as whole:
        kept = {name: whole.read(name) for name in whole.namelist() if "/examples/" not in name}
    with ZipFile(wheel, "w") as lean:
        for name, content in kept.items():
            lean.writestr(name, content)


def steps(scratch: Path, rehearse: bool) -> dict[str, Step]:
    def command(text: str, seconds: float, rehearsal: str = "") -> Step:
        return Step([word.format(scratch) for word in f"-m {text} {rehearsal * rehearse}".split()], seconds)

    def key(name: str) -> str:
        return name.lower().replace("-", "_").replace(".", "_")

    present = {key(one.name) for one in distributions()}
    wheels = [str(wheel) for wheel in WHEELS.glob("*.whl") if key(wheel.name.split("-")[0]) not in present]
    install = ["-m", "pip", "install", "--no-index", "--no-deps", "--no-compile", f"--target={scratch}/site", *wheels]
    tests = [str(path) for path in sorted(ROOT.glob("tests/**/test_*.py")) if b"pytest.mark.gpu" in path.read_bytes()]
    tests = ["-p", "tests.devices.pretend", "tests/devices/test_devices.py"] if rehearse else ["-m", "gpu", *tests]
    subject = "--model {0}/classifier.yaml --images {0}/photos"
    return {
        **({} if rehearse else {"device": Step(["-c", "import torch; print(torch.cuda.get_device_name())"], 90)}),
        **({"install": Step(install, 60)} if wheels else {}),
        "inputs": command("benchmarks.random_inputs {0}", 60, "--layers 1 --classifier resnet10t --photos 20"),
        "tests": Step(["-m", "pytest", "-q", "-p", "no:cacheprovider", *tests], 180),
        "crf": command("benchmarks.crf", 30, "--tags 9"),
        "event_speed": command(
            "benchmarks.event_speed data/demo/articles.jsonl --checkpoint {0}/bert --layers 12 --batch-size 8",
            120,
            "--layers 1 --batch-size 1 --steps 3 --documents 2",
        ),
        "classifier_speed": command("benchmarks.classifier_speed --models {0}/classifier.yaml --no-compile", 40),
        "score_cam": command(f"benchmarks.score_cam {subject}", 60, "--count 1"),
        "leaderboard": command(
            f"perturblab benchmark {subject} --attack apgd --attack cw_l2 --detector fusion --detector score_cam_wn"
            " --pairs 50 -o {0}/leaderboard",
            90,
            "--pairs 2",
        ),
    }


def run(planned: dict[str, Step], scratch: Path, out: Path, deadline: float) -> dict[str, Any]:
    """The record is written after each step, so that a machine which is taken away leaves what it had done."""

    def portable(text: str) -> str:
        return text.replace(f"{scratch}/", "").replace(f"{scratch.name}/", "")

    record: dict[str, Any] = {}
    for name, step in planned.items():
        results, started = scratch / "results" / name, time.monotonic()
        paths = os.pathsep.join(filter(None, [str(ROOT), str(scratch / "site"), os.environ.get("PYTHONPATH")]))
        environment = os.environ | {"PYTHONPATH": paths, "HF_HUB_OFFLINE": "1", "PERTURBLAB_RESULTS": str(results)}
        status, output = _execute(step.arguments, environment, min(step.seconds, deadline - started))
        figures = {path.stem: json.loads(portable(path.read_text("utf-8"))) for path in results.glob("*.json")}
        record[name] = {"status": status, "seconds": round(time.monotonic() - started, 1), **figures}
        if status != "passed" or not figures:
            record[name]["output"] = portable(output).splitlines()[-200:]
        print(f"{name}: {status}", file=sys.stderr)
        draft = out.with_name(f".partial-{out.name}")
        draft.write_text(json.dumps(record, indent=2, ensure_ascii=False), encoding="utf-8")
        draft.replace(out)
        if name == "device" and status != "passed":
            break
    return record


def _execute(arguments: list[str], environment: dict[str, str], seconds: float) -> tuple[str, str]:
    if seconds <= 0:
        return "not started: no time left", ""
    streams: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "errors": "replace"}
    command = [sys.executable, "-u", *arguments]
    with subprocess.Popen(command, cwd=ROOT, env=environment, start_new_session=True, **streams) as process:
        try:
            output, _ = process.communicate(timeout=seconds)
        except (subprocess.TimeoutExpired, KeyboardInterrupt) as stop:
            os.killpg(process.pid, signal.SIGKILL)
            if isinstance(stop, KeyboardInterrupt):
                raise
            return "out of time", process.communicate()[0]
    return "failed" if process.returncode else "passed", output


if __name__ == "__main__":
    main()
