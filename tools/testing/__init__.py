# SPDX-License-Identifier: GPL-2.0
"""The tests and what they run on."""
