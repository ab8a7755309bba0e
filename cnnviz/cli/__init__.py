"""The `cnnviz` command: a thin layer over the library.

Each command imports what it needs when it runs, so that `--help` and `shapes` never import torch.
"""

import io
import re
import sys
from typing import Any, NoReturn

import click

from ..errors import CnnvizError
from .course import lab
from .grading import assign, grade
from .pictures import explain, shapes
from .predicting import predict
from .sweeping import sweep
from .training import train

# On a CPU and on Apple's GPU, torch raises a plain RuntimeError.
_OUT_OF_MEMORY = re.compile("out of memory|DefaultCPUAllocator|bad_alloc")


class ErrorReportingGroup(click.Group):
    """Reports every failure as one line on stderr. Click itself silences a broken pipe."""

    def main(self, *arguments: Any, **options: Any) -> NoReturn:
        if isinstance(sys.stdout, io.TextIOWrapper):
            # Windows would write a redirected "→" or "Привет" in a code page that lacks them.
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        options["standalone_mode"] = False  # so that errors reach the handlers below
        try:
            sys.exit(super().main(*arguments, **options))
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            sys.exit(error.exit_code)
        except click.UsageError as error:
            command = error.ctx.command_path if error.ctx else "cnnviz"
            _exit_with_error(f"{error.format_message()} See '{command} --help'.", error.exit_code)
        except click.Abort:
            _exit_with_error("Interrupted.", 130)
        except (MemoryError, RuntimeError) as error:
            if isinstance(error, RuntimeError) and not _OUT_OF_MEMORY.search(str(error)):
                raise
            _exit_with_error("Out of memory. Use fewer rows, a smaller batch or a smaller model.")
        except (CnnvizError, OSError) as error:
            _exit_with_error(str(error))

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except EOFError as error:  # click would treat it as Ctrl-D at a prompt
            raise CnnvizError(f"Unexpected end of file: an input is truncated. {error}") from error


def _exit_with_error(message: str, status: int = 1) -> NoReturn:
    click.echo(f"Error: {' '.join(message.split())}", err=True)
    sys.exit(status)


@click.group(
    cls=ErrorReportingGroup,
    commands=[shapes, train, predict, explain, sweep, lab, assign, grade],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="cnnviz")
def main() -> None:
    """See inside the sentence CNN, and train one on your own texts.

    \b
      cnnviz lab
      cnnviz train reviews.csv --out m.safetensors
      cnnviz predict m.safetensors new.csv --out predictions.csv
      cnnviz explain demo "a warm and funny film"
    """
