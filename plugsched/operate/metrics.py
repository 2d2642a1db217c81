# SPDX-License-Identifier: GPL-2.0
"""A host's schedulers in Prometheus' text format."""

from collections.abc import Iterable, Iterator, Sequence

from plugsched.base.errors import printable
from plugsched.operate import live, modfile
from plugsched.operate.install import Installed

TRIAL_STATES = (
    "none", "running", "confirmed", "ended", "expired", "starved", "rejected", "aborted",
)  # fmt: skip
_Sample = tuple[dict[str, str], float]


def _label(name: str, text: str) -> str:
    escaped = printable(text).replace("\\", "\\\\").replace('"', '\\"')
    return f'{name}="{escaped}"'


def _family(name: str, about: str, samples: Iterable[_Sample]) -> Iterator[str]:
    yield f"# HELP plugsched_{name} {about}"
    yield f"# TYPE plugsched_{name} {'counter' if name.endswith('_total') else 'gauge'}"
    for labels, value in samples:
        pairs = ",".join(_label(*item) for item in labels.items())
        yield f"plugsched_{name}{{{pairs}}} {value:.9g}"


def _patches(module: live.Loaded, installed: Sequence[Installed]) -> list[str]:
    """An older module does not tell them, but its file does."""
    if (told := module.patches) is not None:
        return told
    files = (modfile.read(kept.path) for kept in installed if kept.name == module.name)
    return next((file.patches for file in files if file.build_id == module.build_id), [])


def text(installed: Sequence[Installed]) -> str:
    installed = [kept for kept in installed if kept.release == live.release()]
    loaded = [({"name": module.name}, module) for module in live.loaded()]
    running = [(name, module) for name, module in loaded if module.enabled]
    at_boot = [({"name": kept.name}, kept) for kept in installed if kept.at_boot]
    trials = [(name, module.trial) for name, module in loaded]
    identities = [name | {"build_id": module.build_id} for name, module in running]
    scheduler = next(iter(identities), {"name": "built-in", "build_id": ""})

    families: dict[tuple[str, str], Iterable[_Sample]] = {
        ("scheduler_info", "The scheduler that runs."): [
            (scheduler | {"kernel": live.release()}, 1)
        ],
        ("patch_info", "Each of its patches."): (
            (name | {"number": str(number), "subject": subject}, 1)
            for name, module in running
            for number, subject in enumerate(_patches(module, installed), start=1)
        ),
        ("watchdog_enabled", "Whether the watchdog looks after it."): (
            (name, module.watchdog) for name, module in running
        ),
        ("last_pause_seconds", "How long a module's last switch stopped the CPUs."): (
            (name, module.pause_ns / 1e9) for name, module in loaded
        ),
        ("trial_state", "1 for the state of a module's last trial."): (
            (name | {"state": state}, trial["state"] == state)
            for name, trial in trials
            for state in TRIAL_STATES
        ),
        ("trial_left_seconds", "How long until a trial runs out."): (
            (name, int(trial.get("seconds_left", 0))) for name, trial in trials
        ),
        ("rollbacks_total", "Rollbacks by a trial, the watchdog or SysRq since the load."): (
            (name, module.rollbacks) for name, module in loaded
        ),
        ("boot_module_running", "Whether the module that is installed for boot runs."): (
            (name, kept.name == scheduler["name"]) for name, kept in at_boot
        ),
        ("boot_module_rolled_back", "Whether a rollback keeps it from being loaded at boot."): (
            (name, kept.rolled_back) for name, kept in at_boot
        ),
    }
    lines = (line for head, samples in families.items() for line in _family(*head, samples))
    return "".join(f"{line}\n" for line in lines)
