# SPDX-License-Identifier: GPL-2.0
import pytest

from scripts import series
from scripts.linux import ROOT, locate


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    return series.export(ROOT, locate(), tmp_path_factory.mktemp("series") / "patches")
