# SPDX-License-Identifier: GPL-2.0
"""Decide what an edit changes, what the module holds, and what has to be refused."""
