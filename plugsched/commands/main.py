# SPDX-License-Identifier: GPL-2.0
"""The plugsched command. It imports the builder only for a verb that needs it."""

import click

from plugsched import __version__
from plugsched.base.errors import reported
from plugsched.commands import operators


class _Verbs(click.Group):
    """Starts with the operators' verbs, which a loaded host has to answer quickly."""

    def _add_authors(self) -> None:
        from plugsched.commands import authors, fleet, inputs

        for verbs in (authors, fleet, inputs):
            self.commands.update(verbs.commands.commands)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.commands:
            self._add_authors()
        return super().get_command(ctx, cmd_name)

    def list_commands(self, ctx: click.Context) -> list[str]:
        self._add_authors()
        return super().list_commands(ctx)


@click.group(
    cls=_Verbs,
    commands=dict(operators.commands.commands),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="plugsched %(version)s")
def commands() -> None:
    """Replace the scheduler of a running Linux kernel.

    The exit status is 0 when done, 1 when failed or refused, 2 for wrong usage, and 75 when
    a task is in the way and another try may succeed.

    \b
    Example:
      plugsched init work              # for the running kernel
      $EDITOR work/kernel/sched/fair.c
      plugsched build work -o mine.ko
      plugsched try mine.ko -- ./my-test
      sudo plugsched load mine.ko --trial 60
      sudo plugsched confirm
    """


def whole() -> click.Group:
    """The command, with every verb loaded."""
    commands.list_commands(click.Context(commands))
    return commands


def main() -> None:
    with reported():
        commands(prog_name="plugsched")
