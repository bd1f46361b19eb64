"""Runs everything that only a real GPU can show, with the torch that this Python has, and prints one table.

    python benchmarks/gpu.py [--packages FOLDER] [--jobs N] [--log FILE]

These are the tests marked `gpu`. Packages that they need and this Python lacks are installed in the folder,
and nowhere else. Exits with 1 if a check fails, and with 2 if there is no GPU.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = {name: name for name in ("libcst", "pathspec", "rich", "typer", "pandas", "pyflakes", "pytest")}
PACKAGES |= {"platformdirs": "platformdirs", "xdist": "pytest-xdist"}

# A test belongs to the first row that selects it.
ROWS = {
    "tests/runtime/emulator/test_rules.py": "The emulator's rules hold",
    "tests/test_cases.py::TestOnARealGpu::test_case_prints": "Migrated cases print what they should",
    "tests/test_faults.py": "Migrated faults print what they should",
    "tests/test_cases.py": "The cases verify with --cuda real",
    "tests/verify/test_real_gpu.py::test_the_demo": "The demo verifies with --cuda real",
    "tests/verify/test_real_gpu.py": "Right code is not blamed",
    "tests/runtime/determinism/test_conditions.py": "Random draws follow the CPU's",
}


def describe_gpu() -> str | None:
    """Asks in another process, which says what is wrong if torch is missing."""
    code = "import torch; c = torch.cuda; print(c.device_count(), 'x', c.get_device_name(), end=', ')\n"
    code += "print('torch', torch.__version__)"
    asked = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    if asked.returncode:
        print(f"{sys.executable} has no torch with a GPU: {asked.stderr.splitlines()[-1]}", file=sys.stderr)
        return None
    return asked.stdout.strip()


def install_missing(folder: Path) -> None:
    """None of the packages depends on torch."""
    sys.path.append(str(folder))
    if missing := [package for module, package in PACKAGES.items() if find_spec(module) is None]:
        command = ["install", "--quiet", "--disable-pip-version-check", "--upgrade", "--target", str(folder)]
        subprocess.run([sys.executable, "-m", "pip", *command, *missing], check=True)


def run_tests(packages: Path, jobs: int, report: Path, log: Path) -> int:
    paths = [ROOT / "codemods", ROOT / "cli", os.environ.get("PYTHONPATH"), packages]
    variables = {"PYTHONPATH": os.pathsep.join(str(path) for path in paths if path), "OMP_NUM_THREADS": "1"}
    files = dict.fromkeys(selection.partition("::")[0] for selection in ROWS)
    command = [sys.executable, "-m", "pytest", "-m", "gpu", "-n", str(jobs), f"--junitxml={report}", *files]
    with log.open("w") as output:
        environment = os.environ | variables
        return subprocess.run(command, cwd=ROOT, env=environment, stdout=output, stderr=output).returncode


def table(report: Path) -> list[str]:
    """One line for each row, then one for each failure."""
    counts = {title: Counter[str]() for title in ROWS.values()}
    dotted = {
        key.replace(".py", "").replace("/", ".").replace("::", "."): title for key, title in ROWS.items()
    }
    failures = []
    for case in ElementTree.parse(report).iter("testcase"):
        name = f"{case.get('classname')}.{case.get('name')}".lstrip(".")
        title = next(title for start, title in dotted.items() if name.startswith(start))
        problems = [*case.iter("failure"), *case.iter("error")]
        skipped = case.find("skipped") is not None
        counts[title]["failed" if problems else "skipped" if skipped else "passed"] += 1
        failures += [f"FAILED {case.get('name')}: {one.get('message', '')!r:.200}" for one in problems]
    width = max(map(len, counts))
    lines = [f"{'Check':{width}}  Passed  Failed  Skipped"]
    lines += [
        f"{title:{width}}  {n['passed']:6}  {n['failed']:6}  {n['skipped']:7}" for title, n in counts.items()
    ]
    return [*lines, "", *failures] if failures else lines


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--packages", type=Path, default=ROOT / ".venv" / "gpu")
    parser.add_argument("--jobs", type=int, default=min(os.cpu_count() or 1, 8))
    parser.add_argument("--log", type=Path, default=ROOT / "build" / "gpu.log", help="for pytest's output")
    options = parser.parse_args()
    if (gpu := describe_gpu()) is None:
        return 2
    start = time.monotonic()
    install_missing(options.packages.resolve())
    options.log.parent.mkdir(parents=True, exist_ok=True)
    print(f"{gpu}\n", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch) / "report.xml"
        status = run_tests(options.packages.resolve(), options.jobs, report, options.log)
        print("\n".join(table(report)) if status in (0, 1) else "pytest could not run the tests.")
    print(f"\n{time.monotonic() - start:.0f} s. The full output is in {options.log}")
    return int(status != 0)


if __name__ == "__main__":
    sys.exit(main())
