# SPDX-License-Identifier: GPL-2.0
"""make demo. Each step measures what it prints, and the tests run the same steps."""
