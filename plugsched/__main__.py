# SPDX-License-Identifier: GPL-2.0
"""python -m plugsched"""

from plugsched.commands.main import main

main()
