# SPDX-License-Identifier: GPL-2.0
"""Workspaces, and the build that takes one through the stages."""
