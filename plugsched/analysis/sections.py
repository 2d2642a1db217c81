# SPDX-License-Identifier: GPL-2.0
"""Where new code and data may lie."""

# Where a new variable may be declared, and where that puts it in a module.
VARIABLE_SECTIONS = {
    **{name: name for name in (".bss", ".data", ".rodata", ".data..once", "__dyndbg")},
    **{
        f".data..{name}": ".data"
        for name in ("cacheline_aligned", "do_once", "read_mostly", "unlikely")
    },
    **{
        f".data..percpu{name}": ".data..percpu"
        for name in ("", "..read_mostly", "..shared_aligned", "..page_aligned")
    },
    ".data..ro_after_init": ".data",  # the hooks run after init
    "__trace_printk_fmt": "__trace_printk_fmt",
}
