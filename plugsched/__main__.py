# SPDX-License-Identifier: GPL-2.0
"""python -m plugsched"""

from .cli import main

main()
