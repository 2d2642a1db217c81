# SPDX-License-Identifier: GPL-2.0
"""A seeded mix of all that can be done to the scheduler, with checks throughout."""
