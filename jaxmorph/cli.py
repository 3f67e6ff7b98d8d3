"""The `jaxmorph` command. It parses arguments, makes one Python call and prints the result."""

import re
import sys
import warnings
from collections.abc import Sequence
from dataclasses import fields
from typing import Any, get_args

from jsonargparse import ArgumentParser, Namespace

import jaxmorph as jm
from jaxmorph.commands.process import (
    heals_compiled_program,
    keep_freed_memory,
    tune_process,
    unwinding_on_sigterm,
)
from jaxmorph.errors import InputError
from jaxmorph.evaluation.config import BENCHMARKS, Split
from jaxmorph.matching.options import End, MatchOptions
from jaxmorph.registration.options import RegisterOptions
from jaxmorph.training.config import Method, as_config

BAD_INPUT, POOR_RESULT, INTERRUPTED = 1, 3, 130
_WEIGHTS = "a run folder or a weights file, to use alone; by default the bundled models compete"


def _add_pair(parser: ArgumentParser, names: tuple[str, str], outputs: str, options: type) -> None:
    for name in names:
        several = name == "targets"
        text = "shape files, to pass through in turn" if several else "a shape file"
        parser.add_argument(name, help=text, nargs="+" if several else None)
    parser.add_argument("-o", "--output", required=True, help=outputs)
    parser.add_argument("--weights", help=_WEIGHTS)
    parser.add_argument(
        "--landmarks",
        action="append",
        help="a table of known partners (two vertices, or x y z twice); "
        "or give it twice, with the points of one shape each",
    )
    if options is MatchOptions:
        parser.add_argument(
            "--initial",
            help="your own first map, as correspond writes one",
        )
    parser.add_class_arguments(options)


def _parser() -> ArgumentParser:
    from importlib.metadata import version

    parser = ArgumentParser(
        prog="jaxmorph",
        description="Match, morph and register shapes that bend.",
        version=version("jaxmorph"),
    )
    subcommands = parser.add_subcommands(dest="command")

    def command(name: str, summary: str) -> ArgumentParser:
        subparser = ArgumentParser(description=summary)
        subcommands.add_subcommand(name, subparser, help=summary)
        return subparser

    demo = command("demo", "Run both methods on bundled shapes, and write a page.")
    demo.add_argument("-o", "--output", default="jaxmorph-demo", help="a folder")

    correspond = command("correspond", "Find which TARGET vertex matches each SOURCE vertex.")
    outputs = ".txt (a TARGET vertex a line, from 0), .npz, .png, .html, or SOURCE on TARGET"
    _add_pair(correspond, ("source", "target"), outputs, MatchOptions)

    interpolate = command("interpolate", "Morph SOURCE into the pose of each target.")
    outputs = ".npz, .glb, .html, .gif, .png, or a folder of meshes"
    _add_pair(interpolate, ("source", "targets"), outputs, MatchOptions)
    interpolate.add_argument("--frames", type=int, help="both ends count; 16 to a target, and 1")
    interpolate.add_argument(
        "--end",
        choices=get_args(End),
        default="pose",
        help="keep SOURCE's own build, or end on the target's surface and in its colours",
    )

    transfer = command("transfer", "Give RECEIVER the texture, labels and rig of DONOR.")
    _add_pair(
        transfer, ("donor", "receiver"), "a shape file or .html; .glb holds all", MatchOptions
    )

    register = command("register", "Move the points of TEMPLATE onto REFERENCE.")
    _add_pair(register, ("template", "reference"), "a shape file, .npz or .html", RegisterOptions)
    register.add_argument("--warp", help="also save the warp, as .npz")

    track = command("track", "Move TEMPLATE through the frames of a take.")
    track.add_argument("template", help="a shape file")
    track.add_argument("frames", help="a folder of shapes, or an .npz sequence")
    track.add_argument("-o", "--output", required=True, help=".glb, .html, .npz or a folder")
    track.add_argument("--fps", type=float, default=24.0, help="frames a second, to play at")
    track.add_argument("--weights", help=_WEIGHTS)

    atlas = command(
        "atlas", "Put one template on every shape of FOLDER, and model their variation."
    )
    atlas.add_argument("folder", help="a folder of shapes, or an .npz sequence")
    atlas.add_argument("-o", "--output", required=True, help="a folder")
    atlas.add_argument("--template", help="a shape file; by default a central one of the shapes")
    atlas.add_argument("--landmarks", help="points on the template, to carry to every shape")
    atlas.add_argument("--weights", help=_WEIGHTS)

    train = command("train", "Train on a folder of shapes, or continue a run.")
    train.add_argument("source", help="a folder of shapes, a YAML config or an .npz sequence")
    train.add_argument("-o", "--output", required=True, help="the run folder")
    train.add_argument("--data", help="replaces the config's data")
    train.add_argument("--method", choices=get_args(Method), help="by default it suits the data")
    train.add_argument("--steps", type=int, help="steps in total, those of earlier runs included")
    train.add_argument("--batch", type=int, help="pairs in a step, over all devices")
    train.add_argument("--seed", type=int, help="fixes the first weights and the order of pairs")
    train.add_argument("--minutes", type=float, help="save and stop after this long")

    evaluate = command("evaluate", "Score jaxmorph, or another tool's maps, on a benchmark.")
    evaluate.add_argument("benchmark", choices=BENCHMARKS, help="the protocol")
    evaluate.add_argument("--data", required=True, help="the data set's folder, or an .npz")
    evaluate.add_argument("-o", "--output", help="a folder for the JSON and the curves")
    evaluate.add_argument("--weights", help=_WEIGHTS)
    evaluate.add_argument("--maps", help="score the SOURCE__TARGET.txt files in this folder")
    evaluate.add_argument("--split", choices=get_args(Split), default="test", help="which shapes")
    evaluate.add_argument("--pairs", type=int, help="score only this many pairs")
    evaluate.add_argument("--seed", type=int, default=0, help="draws the pairs")
    evaluate.add_argument("--move_target", action="store_true", help="turn, scale and move targets")
    evaluate.add_argument("--workers", type=int, help="processes of one CPU thread each")
    evaluate.add_class_arguments(MatchOptions)
    return parser


def _with_options(given: dict[str, Any], options: type) -> dict[str, Any]:
    chosen = options(**{field.name: given.pop(field.name) for field in fields(options)})
    return given | {"options": chosen}


def _say(text: object, file: Any = None) -> None:
    """Print, with control characters in file names made harmless."""
    print(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", str(text)), file=file)


def _note(message: Warning | str, *_: object, **__: object) -> None:
    if not heals_compiled_program(str(message)):
        _say(f"note: {message}", sys.stderr)


def _run(command: str, arguments: Namespace) -> int:
    tune_process()
    given = arguments.as_dict()
    if command == "train":
        keep_freed_memory()
        source, output = given.pop("source"), given.pop("output")
        jm.train(as_config(source, **{k: v for k, v in given.items() if v is not None}), output)
        return 0
    if command in ("evaluate", "atlas"):
        from jaxmorph.training.devices import join_cluster, on_first_process

        join_cluster()
    if command == "evaluate":
        evaluation = jm.evaluate(**_with_options(given, MatchOptions))
        on_first_process(lambda: _say(evaluation))
        return 0
    if command == "demo":
        page, morph, registration = jm.demo(**given)
        _say(f"Morph\n{morph.report}\n\nOnto a partial scan\n{registration.report}\n\nOpen {page}")
        return POOR_RESULT if morph.report.problems or registration.report.problems else 0
    if command == "interpolate":
        given["target"] = given.pop("targets")
    if command not in ("track", "atlas"):
        given = _with_options(given, RegisterOptions if command == "register" else MatchOptions)
    report = getattr(jm, f"{command}_files")(**given).report
    _say(f"{report}\nWrote {given['output']}")
    if report.problems:
        _say(f"jaxmorph: poor result: {'; '.join(report.problems)}", sys.stderr)
    return POOR_RESULT if report.problems else 0


def main(argv: Sequence[str] | None = None) -> int:
    """Exit with 0 on success, 1 on bad input, 2 on bad usage and 3 on a poor result."""
    parsed = _parser().parse_args(argv)
    try:
        with unwinding_on_sigterm(), jm.show_progress(), warnings.catch_warnings():
            warnings.showwarning = _note
            return _run(parsed.command, parsed[parsed.command])
    except InputError as error:
        _say(f"jaxmorph: {error}", sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
