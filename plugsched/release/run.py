# SPDX-License-Identifier: GPL-2.0
"""Run a worker for each kernel, and gather their files into the release's directory."""

import json
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import plugsched
from plugsched.author import workspace
from plugsched.base import host
from plugsched.base.errors import Error, printable
from plugsched.release import outcomes, repository
from plugsched.release.kernels import Given
from plugsched.release.outcomes import OfKernel
from plugsched.release.worker import Order

FORMAT = 1
MANIFEST = "release.json"
_WORKER = "from plugsched.release.worker import main; main()"


@dataclass
class _Job:
    given: Given
    directory: Path
    process: subprocess.Popen[bytes] | None = None

    def start(self, order: Order) -> None:
        self.directory.mkdir()
        (self.directory / "job").write_bytes(pickle.dumps((order, self.given)))
        # Our interpreter may have found plugsched through a path that is not its default.
        env = host.environment({"PYTHONPATH": str(Path(plugsched.__file__).parents[1])})
        with (self.directory / "log").open("wb") as log:
            self.process = subprocess.Popen(
                (sys.executable, "-P", "-c", _WORKER, self.directory),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=env,
            )

    def last_step(self) -> str:
        lines = (self.directory / "log").read_text(errors="replace").splitlines()
        return printable(next((line for line in reversed(lines) if line[:1].isupper()), "Starting"))

    def outcome(self) -> OfKernel:
        if not (self.directory / "outcome").exists():
            return OfKernel(self.given.text, reason="Its build has crashed or was killed.")
        found: OfKernel = pickle.loads((self.directory / "outcome").read_bytes())
        return found


def _work_through(order: Order, jobs: Sequence[_Job], parallel: int) -> None:
    waiting, finished = list(jobs), 0
    running: list[_Job] = []

    def doing() -> str:
        return "; ".join(f"{printable(job.given.text)}: {job.last_step()}" for job in running[:])

    try:
        with host.step(f"Building {order.name} for {len(jobs)} kernels", doing):
            while waiting or running:
                while waiting and len(running) < parallel:
                    waiting[0].start(order)
                    running.append(waiting.pop(0))
                time.sleep(0.1)
                for job in [j for j in running if j.process and j.process.poll() is not None]:
                    running.remove(job)
                    finished += 1
                    line = f"[{finished}/{len(jobs)}] {job.given.text}: {job.outcome().result}"
                    print(printable(line), file=sys.stderr, flush=True)
    finally:
        for process in filter(None, (job.process for job in running)):
            process.terminate()
            process.wait()


def _gather(job: _Job, top: Path, earlier: Sequence[OfKernel]) -> OfKernel:
    outcome = job.outcome()
    outcome.log = f"logs/{job.directory.name}.log"
    (job.directory / "log").rename(top / outcome.log)
    if not outcome.module:
        return outcome

    for other in (other for other in earlier if other.module):
        if other.kernel_build_id == outcome.kernel_build_id:  # named in two ways
            return OfKernel(**vars(other) | {"given": outcome.given, "log": outcome.log})
        if set(outcome.packages) & {Path(path).name for path in other.packages}:
            why = f"{other.given} is another build of the same release, so their packages would "
            why += "have one name. Make a release for each."
            return OfKernel(outcome.given, reason=why, patches=outcome.patches, log=outcome.log)

    place = f"modules/{outcome.release}-{str(outcome.kernel_build_id)[:12]}"
    (top / place).mkdir(parents=True)
    for name in (outcome.module, *outcome.packages):
        (job.directory / name).rename(top / (place if name == outcome.module else "") / name)
    outcome.module = f"{place}/{outcome.module}"
    return outcome


def manifest(order: Order, results: Sequence[OfKernel]) -> str:
    head = {"format": FORMAT, "name": order.name, "version": order.version}
    kernels = [asdict(result) for result in results]
    return json.dumps(head | {"watchdog": order.watchdog, "kernels": kernels}, indent=2) + "\n"


def release(
    order: Order, kernels: Sequence[Given], output: Path, parallel: int, key: str | None
) -> list[OfKernel]:
    """`output` appears whole or not at all, and holds what has succeeded."""
    workspace.require_vacant(output)
    if not output.resolve().parent.is_dir():
        raise Error(f"Cannot write {output}. Give -o a directory in one that exists.")
    results: list[OfKernel] = []
    with tempfile.TemporaryDirectory(prefix=".plugsched-", dir=output.resolve().parent) as name:
        top = Path(name, "release")
        (top / "logs").mkdir(parents=True)
        jobs = [_Job(given, Path(name, str(n))) for n, given in enumerate(kernels, start=1)]
        _work_through(order, jobs, parallel)
        for job in jobs:
            results.append(_gather(job, top, results))
        if "deb" in order.formats:
            repository.index(top, key)
        (top / MANIFEST).write_text(manifest(order, results))

        output.mkdir(exist_ok=True)  # it may be the shell's own directory, so fill it in place
        for entry in sorted(top.iterdir(), key=lambda path: path.name == MANIFEST):
            entry.rename(output / entry.name)
    return results


def has_failed(results: Sequence[OfKernel]) -> bool:
    return any(result.result == outcomes.FAILED for result in results)
