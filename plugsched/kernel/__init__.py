# SPDX-License-Identifier: GPL-2.0
"""The kernel that a module is for: where it is, its vmlinux, and its series' profile."""
