# SPDX-License-Identifier: GPL-2.0
"""The list of kernels, the metrics and the alerts."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plugsched.base.errors import Error
from plugsched.operate import install, live, metrics
from plugsched.release import kernels
from plugsched.release.kernels import Given
from scripts.linux import ROOT
from tools.testing import promtool
from tools.testing.kernels import try_plugsched

FILE = Path("repository/fleet.toml")
LIST = 'format = 1\nkernels = ["6.1.0-1-amd64"]  # old\nbundles = ["web.bundle"]\n'
ALERTS = ROOT / "share/plugsched/alerts.yml"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_list_of_kernels(encoding, newline):
    found = kernels.parse(FILE, LIST.replace("\n", newline).encode(encoding))
    assert found == [Given("kernels", "6.1.0-1-amd64"), Given("bundles", "repository/web.bundle")]


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (LIST.encode("utf-16"), "not UTF-8"),
        (b"6.1.0-1-amd64\n", "not TOML"),
        (b'kernels = ["x"]', "does not state its format"),
        (b"format = 2", "newer plugsched"),
        (b"format = 1", "names no kernel"),
        (b'format = 1\nkernel = ["x"]', "unknown key 'kernel'"),
        (b"format = 1\nkernels = [6.12]", "not a list of names"),
    ],
)
def test_a_bad_list_is_refused_by_its_cause(data, complaint):
    with pytest.raises(Error, match=complaint):
        kernels.parse(FILE, data)


@given(place=st.integers(0, len(LIST)), cut=st.integers(0, 9), new=st.binary(max_size=4))
def test_any_damage_to_the_list_is_refused_or_harmless(place, cut, new):
    try:
        found = kernels.parse(FILE, LIST[:place].encode() + new + LIST[place + cut :].encode())
    except Error as error:
        assert str(FILE) in str(error)
    else:
        assert found and all(given.text.isprintable() for given in found)


def test_a_release_is_refused_before_any_download(tmp_path):
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken/file").touch()
    good = ROOT / "plugsched/examples/batch.patch"
    for options, complaint in (
        (("--patch", good, "-o", tmp_path / "taken"), "not empty"),
        (("--patch", tmp_path / "taken", "-o", tmp_path / "out"), "has no *.patch"),
        (("--patch", ALERTS, "-o", tmp_path / "out"), "not a patch"),
        (("--patch", good, "-o", tmp_path / "out", "--version", "1; id"), "is no version"),
    ):
        done = try_plugsched("release", "--kernel", "6.12.1", "--name", "x", *options)
        assert (done.returncode, complaint in done.stderr) == (1, True), done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["taken"]


def test_metrics_keep_a_subject_as_text(tmp_path, monkeypatch):
    files = {
        "enabled": "1",
        "pause_ns": "2500000",
        "trial": "state: running\nseconds_left: 7",
        "patches": 'a "b" \\n} 1\nsame\nsame',
    }
    (tmp_path / "mine/plugsched").mkdir(parents=True)
    for name, text in files.items():
        (tmp_path / "mine/plugsched" / name).write_text(text)
    monkeypatch.setattr(live, "MODULES", tmp_path)
    other = install.Installed("other", live.release(), tmp_path, True, False, rolled_back=True)

    text = metrics.text([other])
    promtool.check_metrics(text)
    lines = [line for line in text.splitlines() if line[0] != "#"]
    assert len(set(lines)) == len(lines)
    assert set(lines) >= {
        r'plugsched_patch_info{name="mine",number="1",subject="a \"b\" \\n} 1"} 1',
        'plugsched_last_pause_seconds{name="mine"} 0.0025',
        'plugsched_trial_state{name="mine",state="running"} 1',
        'plugsched_boot_module_running{name="other"} 0',
        'plugsched_boot_module_rolled_back{name="other"} 1',
    }


def test_the_alerts_fire_after_a_rollback_and_not_before(tmp_path):
    promtool.run("check", "rules", ALERTS)
    labels = {"name": "mine", "state": "starved", "instance": "web"}
    series = ",".join(f'{name}="{value}"' for name, value in labels.items())
    fired = {
        "exp_labels": labels | {"severity": "warning"},
        "exp_annotations": {"summary": "mine was rolled back on web: starved"},
    }
    case = {
        "interval": "1m",
        "input_series": [{"series": f"plugsched_trial_state{{{series}}}", "values": "0 0 1"}],
        "alert_rule_test": [
            {"eval_time": time, "alertname": "SchedulerRolledBack", "exp_alerts": alerts}
            for time, alerts in (("1m", []), ("2m", [fired]))
        ],
    }
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": [case]}))
    assert "SUCCESS" in promtool.run("test", "rules", tmp_path / "test.yml")
