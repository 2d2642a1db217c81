# SPDX-License-Identifier: GPL-2.0
"""Bundles: all that a build for one kernel needs, in one file."""
