/* SPDX-License-Identifier: GPL-2.0 */
ENTRY(start_kernel)
SECTIONS
{
	. = 0xffffffff81000000;
	.text : {
		_text = .;
		__sched_text_start = .; *(.sched.text) __sched_text_end = .;
		*(.text .text.* .noinstr.text)
		_etext = .;
	}
	.rodata ALIGN(4096) : { __start_rodata = .; *(.rodata .rodata.*) }
	.notes : { *(.note.gnu.build-id) }
	.data ALIGN(4096) : { *(.data .data..once .data..read_mostly) }
	.data..percpu : { *(.data..percpu) }
	.init.text ALIGN(4096) : { __init_begin = .; *(.init.text) }
	.init.data : { *(.init.data .initcall*.init __mcount_loc runtime_*) }
	.ibt_endbr_seal : { *(.ibt_endbr_seal) __init_end = .; }
	.bss ALIGN(4096) : { *(.bss) }
	/DISCARD/ : { *(.export_symbol .comment .note.*) }
}
