"""The subcommands and their arguments."""

import argparse
from typing import Any, NoReturn

from ..version import __version__


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if message.endswith(("required: cohort", "required: study")):
            message += " (put it before the options)"
        self.exit(2, f"dedis: error: {message}; see '{self.prog} --help'\n")


def _option(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write it as NAME=VALUE, not {text!r}")
    return name, value


_SWITCH = {"action": "store_true"}
_ARGUMENTS: dict[str, dict[str, Any]] = {
    "cohort": {"help": "a folder of scans, or a CSV or TSV manifest"},
    "study": {"help": "a folder of DICOM, BIDS or other scans, or a CSV or TSV manifest"},
    "--contrasts": {
        "nargs": "+",
        "metavar": "CONTRAST",
        "help": "what each visit is to have (default: what most have)",
    },
    "--layout": {"choices": ["folders", "bids", "brats", "nnunet"], "help": "of the result (default: bids for BIDS)"},
    "--dry-run": _SWITCH | {"help": "print the plan, and stop"},
    "model": {"help": "a file from 'dedis train'"},
    "scans": {"nargs": "+", "help": "a scan for each of the model's sources, or a cohort"},
    "locator": {"help": "a file from 'dedis locate train'"},
    "scan": {"help": "the scan to find the brain in"},
    "others": {"nargs": "*", "default": [], "help": "its other contrasts, masks and labels, for --align"},
    "prediction": {"help": "the synthetic scan"},
    "truth": {"help": "the acquired scan"},
    "--source": {"nargs": "+", "metavar": "CONTRAST", "help": "what you have, such as t1"},
    "--target": {"metavar": "CONTRAST", "help": "what you want, such as flair"},
    "--method": {"help": "context (the default), dedis (the paper's net) or mp"},
    "--methods": {"nargs": "+", "metavar": "METHOD", "help": "any of context, dedis and mp (default: all)"},
    "--preset": {"default": "default", "help": "'paper' gives dedis the paper's 200 and 300 epochs"},
    "--option": {
        "action": "append",
        "type": _option,
        "default": [],
        "metavar": "NAME=VALUE",
        "help": "context: voxel, samples, epochs, width, rate. dedis: pixel, margin, epochs, rate, final_rate, "
        "rbm_epochs, rbm_rate, top_epochs, top_rate. mp: pixel, margin, patch, window, k, cell, alphas",
    },
    "--seed": {"type": int, "default": 0, "metavar": "N", "help": "of the random draws (default: 0)"},
    "--folds": {"type": int, "default": 7, "metavar": "K", "help": "by person (default: 7)"},
    "--only-folds": {"type": int, "nargs": "+", "metavar": "N", "help": "run just these, counted from 1"},
    "--mask": {"metavar": "FILE", "help": "where the brain is"},
    "--uncertainty": {"metavar": "FILE", "help": "also write the half-width of each voxel's 90 %% interval"},
    "--model": {"metavar": "FILE", "help": "score this stored model, in the place of --source and --target"},
    "--labels": {"metavar": "FILE", "help": "lesion labels, to score inside them too"},
    "--no-masks": _SWITCH | {"help": "ignore the cohort's masks"},
    "--missing-only": _SWITCH | {"help": "in a cohort, only the subjects who lack the target"},
    "--any-contrast": _SWITCH | {"help": "take scans that look unlike the model's source"},
    "--align": _SWITCH | {"help": "also write the scans in the cohort's space"},
    "--sparsity": {"type": float, "metavar": "SHARE", "help": "of the weights to remove from a dedis net"},
    "--jobs": {"type": int, "default": 1, "metavar": "N", "help": "work on a cohort in N processes"},
    "--dask": {"metavar": "ADDRESS", "help": "work on this Dask cluster"},
    "--backend": {"choices": ["numpy", "cupy"], "help": "cupy computes on an NVIDIA GPU"},
    "--force": _SWITCH | {"help": "compute again, and replace what exists, but never an input"},
}


def parser() -> argparse.ArgumentParser:
    root = _Parser(prog="dedis", description="Synthesize one MRI contrast from another. For research, not diagnosis.")
    root.add_argument("--version", action="version", version=__version__)
    commands = root.add_subparsers(required=True, metavar="COMMAND")

    def add(to: Any, name: str, purpose: str, arguments: str, output: str = "", run: str = "") -> Any:
        command = to.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
        command.set_defaults(run=run or name)
        for argument in arguments.split():
            needed = {"required": True} if name == "train" and argument in ("--source", "--target") else {}
            command.add_argument(argument, **_ARGUMENTS[argument] | needed)
        if output:
            command.add_argument("-o", "--output", required=name != "demo", help=output)
            for argument in ("--force", "--backend"):
                command.add_argument(argument, **_ARGUMENTS[argument])
        return command

    learning = "cohort --source --target --preset --option --sparsity --seed --no-masks"
    filling = "study --contrasts --layout --dry-run --option --seed --no-masks --jobs --dask"
    add(commands, "fill", "complete a study, with models learnt and proved on it", filling, "a folder")
    add(commands, "demo", "complete a simulated study, and compare the methods", "", "a folder (default: dedis-demo)")
    add(commands, "list", "print a cohort's scans as a manifest", "cohort", run="list_cohort")
    add(commands, "train", "learn a model from a cohort", f"{learning} --method", "the model file to write")
    synthesis = "model scans --uncertainty --mask --no-masks --missing-only --any-contrast --jobs --dask"
    add(commands, "synth", "synthesize a scan or a cohort", synthesis, "a NIfTI file, or a folder for a cohort")
    score = add(commands, "score", "compare a synthetic scan with the acquired one", "prediction truth --labels --mask")
    score.add_argument("--source", required=True, metavar="FILE", help="the scan that it was made from")
    validation = f"{learning} --model --methods --folds --only-folds --jobs --dask"
    add(commands, "evaluate", "cross-validate methods or score a model, and write a report", validation, "a folder")
    locate = commands.add_parser("locate", help="find the brain's box, and align scans by it")
    steps = locate.add_subparsers(required=True, metavar="STEP")
    learn = add(steps, "train", "learn a locator from upright scans", "cohort --seed", "a file", "train_locator")
    learn.add_argument("--source", required=True, metavar="CONTRAST", help="the contrast to find the brain in")
    learn.add_argument("--samples", type=int, default=150_000, metavar="N", help="hypotheses for each stage (150000)")
    add(steps, "apply", "write a scan's box and transform", "locator scan others --align", "a folder", "locate")
    return root
