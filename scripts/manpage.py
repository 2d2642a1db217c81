# SPDX-License-Identifier: GPL-2.0
"""Generate plugsched's manual page from its --help."""

import inspect
from collections.abc import Iterator

import click

from plugsched.commands.main import whole

from .linux import ROOT

PATH = ROOT / "share/man/man1/plugsched.1"
_REFERENCE = {
    "ENVIRONMENT": {
        "SCHEDKIT_CACHE": "Where downloads and compiled objects are kept. "
        "Default: ~/.cache/schedkit.",
        "SCHEDKIT_ACCEL": "kvm or tcg, for 'try'. Default: kvm where it works.",
        "DEBFULLNAME, DEBEMAIL": "The maintainer of a .deb.",
    },
    "FILES": {
        "/sys/module/NAME/plugsched/": "The state of a loaded module.",
        "/var/lib/plugsched/RELEASE/": "The modules that 'install' keeps.",
        "/usr/lib/plugsched/RELEASE/": "The module of a package.",
        "/etc/systemd/system/plugsched.service": "Loads the installed module at boot.",
    },
}


def roff(text: str) -> str:
    return "\\&" + text.replace("\\", "\\e").replace("-", "\\-").replace("'", "\\(aq")


def _help(command: click.Command) -> Iterator[str]:
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        lines = map(roff, paragraph.removeprefix("\b\n").split("\n"))
        is_verbatim = paragraph.startswith("\b")
        yield from (".PP", ".nf", *lines, ".fi") if is_verbatim else (".PP", *lines)


def _entry(term: str, meaning: str) -> tuple[str, ...]:
    return ".TP", f"\\fB{roff(term)}\\fR", roff(meaning)


def _page() -> Iterator[str]:
    commands = whole()
    yield from ('.\\" SPDX-License-Identifier: GPL-2.0', ".\\\" Written by 'make manpage'.")
    yield from (".TH PLUGSCHED 1", ".SH NAME")
    yield "plugsched \\- replace the scheduler of a running Linux kernel"
    yield from (".SH SYNOPSIS", "\\fBplugsched\\fR COMMAND [OPTIONS] [ARGUMENTS]")
    yield from (".SH DESCRIPTION", *_help(commands), ".SH COMMANDS")
    for name, command in sorted(commands.commands.items()):
        context = click.Context(command)
        yield f".SS {roff(' '.join([name, *command.collect_usage_pieces(context)]))}"
        yield from _help(command)
        options = (option for option in command.params if isinstance(option, click.Option))
        for record in filter(None, (option.get_help_record(context) for option in options)):
            yield from _entry(*record)
    for section, entries in _REFERENCE.items():
        yield f".SH {section}"
        for entry in entries.items():
            yield from _entry(*entry)
    yield from (".SH SEE ALSO", "insmod(8), sched(7), and Documentation/ in Schedkit's source.")


def write() -> None:
    PATH.write_text("\n".join(_page()) + "\n")
