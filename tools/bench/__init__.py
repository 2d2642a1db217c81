# SPDX-License-Identifier: GPL-2.0
"""make bench. Every target is a ratio within one boot."""
