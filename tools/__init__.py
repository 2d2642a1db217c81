# SPDX-License-Identifier: GPL-2.0
"""Tools that test and demonstrate the kernel and plugsched."""
