"""What the commands share: error handling, storage options and safe printing."""

import io
import json
import logging
import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import click

from exporter.base.errors import SteplakeError, UsageError
from exporter.base.notices import LOGGER
from exporter.base.text import printable

Function = TypeVar("Function", bound=Callable[..., Any])

HELP_FLAGS = {"help_option_names": ["-h", "--help"], "max_content_width": 100}


def warn(text: str, level: str = "warning") -> None:
    click.echo(f"{click.style(level, fg='red' if level == 'error' else 'yellow')}: {printable(text)}", err=True)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage())


_NOTICES = _Notices()


@contextmanager
def _interruptible(ctx: click.Context) -> Iterator[None]:
    """Exit as interrupted after Ctrl-C, even if a library turns the KeyboardInterrupt into another error."""
    was_interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal was_interrupted
        was_interrupted = True
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C exits without cleaning up
        raise KeyboardInterrupt

    is_usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if is_handled := is_usual and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        if was_interrupted:
            warn("interrupted", "error")
            ctx.exit(128 + signal.SIGINT)
        if is_handled:
            signal.signal(signal.SIGINT, signal.default_int_handler)


class Command(click.Command):
    """Turns known errors into one message and an exit status."""

    def invoke(self, ctx: click.Context) -> Any:
        # Silence the storage libraries, which log retries with tracebacks and with URLs that may be signed.
        logging.getLogger().addHandler(logging.NullHandler())
        LOGGER.addHandler(_NOTICES)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # for op names that the locale cannot encode
        try:
            with _interruptible(ctx):
                return super().invoke(ctx)
        except UsageError as error:
            raise click.UsageError(printable(str(error)), ctx) from None
        except BrokenPipeError:  # as after `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(0)
        except (SteplakeError, OSError, MemoryError) as error:
            first, *rest = (str(error) or "out of memory").split("\n")
            warn(first, "error")
            for line in rest:
                click.echo(printable(line), err=True)
            ctx.exit(1)


def _parse_options(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise click.BadParameter("write it as KEY=VALUE")  # not echoed: it may be a secret
        options[key] = value
        if value.lower() in ("true", "false"):
            options[key] = value.lower() == "true"
        elif value.isdecimal() and not re.search("key|secret|token|pass|user|project|name", key):
            options[key] = int(value)
        elif value.startswith("{"):
            try:
                options[key] = json.loads(value)
            except ValueError:
                raise click.BadParameter(f"the value of {key} is not valid JSON") from None
    return options


def parse_labels(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("write each as KEY=VALUE")
    labels = {key: value for key, _, value in (pair.partition("=") for pair in pairs)}
    if len(labels) < len(set(pairs)):
        raise click.BadParameter("a key has two values")
    return labels


def label_option(help: str, flag: str = "--label", name: str = "labels") -> Callable[[Function], Function]:
    return click.option(flag, name, metavar="KEY=VALUE", multiple=True, callback=parse_labels, help=help)


def run_option(help: str, required: bool = False, takes_globs: bool = True) -> Callable[[Function], Function]:
    def only_one(_: click.Context, __: click.Parameter, names: tuple[str, ...]) -> str | None:
        if len(set(names)) > 1:
            raise click.BadParameter(
                "give it once" + ("; a glob such as 'pr-*' names several runs" if takes_globs else "")
            )
        return names[0] if names else None

    return click.option("--run", metavar="NAME", multiple=True, required=required, callback=only_one, help=help)


def fsspec_option(side: str, help: str) -> Callable[[Function], Function]:
    return click.option(
        f"--{side}-option",
        f"{side}_options",
        metavar="KEY=VALUE",
        multiple=True,
        callback=_parse_options,
        help=help,
    )


storage_option = fsspec_option("storage", "An fsspec option, such as endpoint_url=URL or anon=true. Repeatable.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
