# SPDX-License-Identifier: GPL-2.0
"""Compile the scheduler, and cut the objects into pieces that can be compared."""
