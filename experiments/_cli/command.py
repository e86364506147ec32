"""Turns option dataclasses into absl flags, and errors into short messages."""

import atexit
import dataclasses
import gc
import os
import shlex
import sys
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from absl import flags

from clearjax.core.errors import InputError
from clearjax.core.options import Options
from clearjax.core.user_code import describe, place_of
from clearjax.plugins import PluginOptions, load_plugins
from experiments._cli import trace_cache
from experiments._cli.terminal import notify, say


class Call(NamedTuple):
    """A parsed command line."""

    options: dict[str, Any]  # only the flags that were given
    operands: list[str]
    line: str

    def required(self, name: str) -> str:
        if not self.options.get(name):
            raise InputError(f"--{name} is needed")
        return self.options[name]

    def path(self, name: str) -> Path:
        return Path(self.required(name)).expanduser()


@dataclasses.dataclass(frozen=True)
class Command:
    """A command and its flags. Call it with a list of arguments to get the exit status."""

    name: str
    about: str | None
    groups: Sequence[type[Options]]
    action: Callable[[Call], int]
    operands: Sequence[str] = ()

    def __call__(self, arguments: Sequence[str] | None = None) -> int:
        arguments = sys.argv[1:] if arguments is None else arguments
        if {"--help", "-h", "--helpshort", "--helpfull"} & set(arguments):
            say(self._help())
            return 0
        try:
            call = self._parse(arguments)
            if files := PluginOptions.pick(call.options).plugin:
                trace_cache.switch_off()  # a plug-in may patch what we would look up
                load_plugins(files)
            return self.action(call)
        except (InputError, flags.Error) as error:
            notify(f"Error: {error}")
            return 2
        except Exception as error:
            if place_of(error):
                notify(f"Error: {describe(error)}")
            elif isinstance(error, OSError) and error.filename:
                notify(f"Error: {error.filename}: {error.strerror}")
            elif isinstance(error, OSError):
                notify(f"Error: {error}")
            else:
                raise
            return 1

    def as_program(self, arguments: Sequence[str] | None = None) -> NoReturn:
        """For a process that is ours alone, in which nobody has patched clearjax."""
        take_over_process()
        try:
            sys.exit(self(arguments))
        except KeyboardInterrupt:
            notify("\nStopped. What was finished is stored; the same command goes on from there.")
            # Every write is atomic, and a compiled loop on another thread cannot be interrupted.
            os._exit(130)

    def _parse(self, arguments: Sequence[str]) -> Call:
        # Our own FlagValues: the global one holds the libraries' flags and other commands'.
        values = flags.FlagValues()
        values.set_gnu_getopt()
        for group in (*self.groups, PluginOptions):
            for field in dataclasses.fields(group):
                _define(field, values)
        operands = values([self.name, *arguments])[1:]
        if len(operands) > len(self.operands):
            raise InputError(f"unexpected argument {operands[-1]!r}; flags look like --name=value")
        if len(operands) < len(self.operands):
            raise InputError(f"usage: {self._usage()}")
        given = {name: values[name].value for name in values if values[name].present}
        line = shlex.join(["python", "-m", f"experiments.{self.name}", *arguments])
        return Call(given, operands, line)

    def _usage(self) -> str:
        return " ".join(["clearjax", self.name, *self.operands, "[--FLAG=VALUE ...]"])

    def _help(self) -> str:
        lines = [(self.about or "").strip(), "", f"Usage: {self._usage()}"]
        lines.append(
            f"The same as: python -m experiments.{self.name}. Flags can be in a --flagfile."
        )
        for group in (*self.groups, PluginOptions):
            lines += ["", f"{str(group.__doc__).splitlines()[0]}:"]
            for field in dataclasses.fields(group):
                lines += _describe(field)
        return "\n".join(lines)


def take_over_process() -> None:
    trace_cache.switch_on()
    # Imports and tracing make a million lasting objects. Searching them for garbage at Python's
    # usual pace, and again at exit, was measured at a third of a short command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def _define(field: dataclasses.Field, values: flags.FlagValues) -> None:
    """Values stay text here; the options' own class converts and checks them."""
    define: Any = flags.DEFINE_string
    if field.metadata.get("repeatable"):
        define = flags.DEFINE_multi_string
    elif isinstance(field.default, tuple):
        define = flags.DEFINE_list
    elif isinstance(field.default, bool):
        define = flags.DEFINE_boolean
    define(field.name, None, field.metadata["meaning"], flag_values=values)


def _describe(field: dataclasses.Field) -> list[str]:
    default, text = field.default, field.metadata["meaning"]
    if isinstance(default, bool):
        usage = f"--no{field.name}" if default else f"--{field.name}"
        text = f"Do not {text[0].lower()}{text[1:]}" if default else text
    else:
        values = default if isinstance(default, tuple) else (default,)
        shown = ",".join(f"{v:g}" if isinstance(v, float) else str(v) for v in values)
        usage = f"--{field.name}={shown}"
    if choices := field.metadata.get("choices"):
        text += f" One of: {', '.join(choices)}."
    indent = " " * 6
    return [f"  {usage}", *textwrap.wrap(text, 96, initial_indent=indent, subsequent_indent=indent)]
