# SPDX-License-Identifier: GPL-2.0
"""Turn kernel/sched into a module that replaces the running scheduler."""

__version__ = "0.2.0"
