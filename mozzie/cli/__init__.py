"""The command line. Each command calls the Python function of the same name, and imports only when it runs."""

import sys
from io import TextIOWrapper

import typer

from mozzie.cli import answers, data, detectors, field, studies, videos
from mozzie.environment import collect_garbage_rarely
from mozzie.errors import InputError, StudyError, utf8_names

app = typer.Typer(
    help="Mosquito imaging experiments: photos (vectorbrain) and videos (dengue).",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


for _command in (
    data.simulate,
    data.check,
    studies.train,
    studies.ablate,
    studies.tune,
    detectors.detector,
    answers.predict,
    field.review,
    field.serve,
    answers.evaluate,
    studies.export,
    videos.track,
    studies.ui,
    studies.cache,
):
    app.command()(_command)


def main(arguments: list[str] | None = None) -> None:
    """Exits with 0 when done, 2 for a fault in the input or the call, and 1 for anything else."""
    collect_garbage_rarely()
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A class's name may not fit the terminal's encoding.
    try:
        with utf8_names():
            app(arguments, prog_name="mozzie")
    except Exception as error:
        import traceback

        from mozzie.files import is_disk_full
        from mozzie.terminal import say

        is_ours = isinstance(error, InputError | PermissionError | NotADirectoryError | FileExistsError)
        if is_disk_full(error):
            say("Error: the disk is full. Free some space and run the same command again; finished work is kept.")
        elif isinstance(error, ModuleNotFoundError) and error.name in {"av", "scipy"}:
            say(f"Error: this needs {error.name}. Run `make install-predict-videos` in mozzie's folder.")
        elif is_ours or isinstance(error, StudyError):
            say(f"Error: {error}")
        else:
            say(traceback.format_exc())
        sys.exit(2 if is_ours else 1)
