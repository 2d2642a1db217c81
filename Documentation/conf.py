# SPDX-License-Identifier: GPL-2.0
"""Sphinx's settings, for 'make lint'."""

project = "Schedkit"
html_show_copyright = False
highlight_language = "none"
