"""Parses a command whose last arguments are a prompt, which may well start with a dash."""

import re

import click

from omniloop.cli.printable import as_sentence

DASH_ADVICE = "To send text that looks like an option, put `--` before the prompt."

_OPTION_NAME = re.compile(r"--?[A-Za-z]\S*")


class PromptCommand(click.Command):
    """Takes an argument such as "- tidy this" or "-5" as text, since no option looks like that.

    An argument that could be a mistyped option, such as "--modle", is still an error.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, self._options_first(args))
        except click.NoSuchOption as error:
            problem = as_sentence(error.format_message())
            raise click.UsageError(f"{problem} {DASH_ADVICE}", ctx) from None

    def _options_first(self, args: list[str]) -> list[str]:
        """Moves all that is not an option or its value behind a "--"."""
        options: list[str] = []
        others: list[str] = []
        remaining = iter(args)
        for arg in remaining:
            name, value = self._split(arg)
            if arg == "--":
                others += remaining
            elif not _OPTION_NAME.fullmatch(name):
                others.append(arg)
            elif value is not None or not self._takes_value(name):
                options.append(arg)
            elif (value := next(remaining, None)) is not None:
                options += [arg, value]
            else:
                return [*options, arg]  # Click reports the missing value.
        return [*options, "--", *others]

    def _split(self, arg: str) -> tuple[str, str | None]:
        """Splits "--title=Mine" or "-vecodex" into the options and the value attached to them."""
        if arg.startswith("--"):
            name, equals, value = arg.partition("=")
            return name, value if equals else None
        letters = re.match(r"-[A-Za-z]*|", arg)
        for end in range(2, letters.end() + 1 if letters else 0):
            if self._takes_value(arg[:end]):
                return arg[:end], arg[end:] or None
            if self._option(f"-{arg[end - 1]}") is None:
                break
        return arg, None

    def _takes_value(self, name: str) -> bool:
        """Of several short options in one argument, only the last can take a value."""
        option = self._option(name if name.startswith("--") else f"-{name[-1]}")
        return option is not None and not option.is_flag

    def _option(self, flag: str) -> click.Option | None:
        options = (each for each in self.params if isinstance(each, click.Option))
        return next((option for option in options if flag in option.opts), None)
