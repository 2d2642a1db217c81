# SPDX-License-Identifier: GPL-2.0
"""Turn a plan into a module file."""
