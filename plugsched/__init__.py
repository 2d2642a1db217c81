# SPDX-License-Identifier: GPL-2.0
"""Turn kernel/sched into a module that replaces the running scheduler."""

from plugsched import aliases

__version__ = "0.3.0"

aliases.install()
