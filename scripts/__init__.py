# SPDX-License-Identifier: GPL-2.0
"""Build the patched kernel and maintain the series."""
