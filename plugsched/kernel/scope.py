# SPDX-License-Identifier: GPL-2.0
"""Which part of Linux is compiled."""

from pathlib import Path

SCHED = Path("kernel/sched")
