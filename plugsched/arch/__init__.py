# SPDX-License-Identifier: GPL-2.0
"""All that the builder knows about an instruction set."""
