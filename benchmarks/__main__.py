import argparse
from importlib import import_module

import dltoolbox

SECTIONS = {
    "toolbox": "toolbox.speed",
    "profile": "profile.print_profiles",
    "memory": "toolbox.memory",
    "files": "toolbox.files",
    "busy": "machine.busy",
    "pages": "machine.pages",
    "estimators": "estimators.compare",
    "synthesis": "synthesis.interfaces",
    "mp": "synthesis.propagation",
    "fill": "fill.complete",
    "scale": "synthesis.scale",
    "peers": "peers.cross_validate",
    "anatomy": "anatomy.other_brains",
    "libraries": "libraries.compare",
    "locator": "locator.accuracy",
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks", description="Time us beside the peers, and print ratios.")
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)} (default: the first nine)")
    parser.add_argument("--quick", action="store_true", help="the headline cases alone, without torch.compile")
    parser.add_argument("--only", nargs="+", metavar="TEXT", help="the cases, or the peers, whose names have this")
    parser.add_argument("--octave", metavar="PATH", help="a checkout of DeepLearnToolbox, to time it too")
    parser.add_argument("--cohort", help="real scans with T1, T2 and FLAIR (default: a simulated 1 mm cohort)")
    parser.add_argument("--target", default="flair", help="for the peers")
    parser.add_argument("--only-folds", type=int, nargs="+", default=[1, 2], help="for the peers, and anatomy")
    parser.add_argument("--patients", help="for anatomy: another cohort with T1, T2, FLAIR and lesion labels")
    parser.add_argument("-o", "--output", help="a folder in which the peers' folds, or the models, are kept")
    parser.add_argument("--backend", choices=["numpy", "cupy"], default="numpy")
    args = parser.parse_args()
    if unknown := set(args.sections) - SECTIONS.keys():
        parser.error(f"there is no section {unknown.pop()!r}")
    dltoolbox.set_backend(args.backend)
    for section in args.sections or list(SECTIONS)[: 1 if args.quick else 9]:
        module, function = SECTIONS[section].split(".")
        getattr(import_module(f"benchmarks.{module}"), function)(args)
