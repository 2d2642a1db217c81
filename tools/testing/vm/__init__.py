# SPDX-License-Identifier: GPL-2.0
"""The guest runner: boots a kernel in QEMU and runs commands in it."""
