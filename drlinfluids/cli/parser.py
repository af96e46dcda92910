"""The commands and their options. Each option's destination is a parameter of the command's API function."""

from argparse import SUPPRESS, ArgumentParser

from drlinfluids import __version__

_CASE_HELP = "the name of a built-in case, or a directory that contains a control.toml"
_RUN_HELP = "a run directory, or the name of a built-in case that ships with a trained controller"
_SHAPE_HELP = "circle, square, heart, a four-digit NACA name such as naca4412, or a file of outline points"
_SEED_HELP = "the random seed (default: 0)"
_RESUME_HELP = "resume training from the checkpoint in the --out directory"


def build_parser() -> ArgumentParser:
    """Return the parser of the ``drlinfluids`` command."""
    parser = ArgumentParser(prog="drlinfluids", description="Train and evaluate flow controllers on OpenFOAM.")
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands = (
        ("train", "train a controller and evaluate it", _add_train_arguments),
        ("init", "write an initial control.toml into an OpenFOAM case", _add_init_arguments),
        ("check", "verify that each actuator changes the flow", _add_check_arguments),
        ("evaluate", "compare a controller with the uncontrolled flow", _add_evaluate_arguments),
        ("simulate", "compute flow statistics without a controller", _add_simulate_arguments),
        ("report", "write the HTML report of one or more runs", _add_report_arguments),
        ("export", "export a policy for use in other programs", _add_export_arguments),
        ("mesh", "generate layers of cells around an outline", _add_mesh_arguments),
        ("mesh-train", "train a mesher agent", _add_mesh_train_arguments),
        ("cache", "list the cached meshes and flows", _add_cache_arguments),
        ("doctor", "find or install OpenFOAM, and test a control step", None),
        ("install", "install an optional library", _add_install_arguments),
    )
    for name, description, add_arguments in commands:
        # SUPPRESS omits an option that is not given, so that the API function's default applies.
        command_parser = subparsers.add_parser(
            name, help=description, description=description, argument_default=SUPPRESS
        )
        command_parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
        if add_arguments is not None:
            add_arguments(command_parser)
    return parser


def _add_output_option(parser: ArgumentParser, help_text: str) -> None:
    parser.add_argument("--out", metavar="PATH", help=help_text)


def _add_set_option(parser: ArgumentParser, example: str) -> None:
    help_text = f"override a setting, as in {example}; may be repeated"
    parser.add_argument("--set", action="append", dest="overrides", metavar="KEY=VALUE", help=help_text)


def _add_mismatch_option(parser: ArgumentParser) -> None:
    help_text = "accept actuators or an action filter that differ from those with which the policy was trained"
    parser.add_argument("--allow-mismatch", action="store_true", help=help_text)


def _add_environment_options(parser: ArgumentParser) -> None:
    parser.add_argument("--mesh", metavar="NAME", help="the name of a [mesh.NAME] table of the case, such as fine")
    parser.add_argument("--env", metavar="FILE.py:CLASS", help="a subclass of RLOpenFOAM with a custom reward")
    _add_set_option(parser, "control.period=0.05")


def _add_train_arguments(parser: ArgumentParser) -> None:
    _add_output_option(parser, "the run directory (default: runs/CASE)")
    _add_environment_options(parser)
    parser.add_argument("case", metavar="CASE", help=_CASE_HELP)
    parser.add_argument("--agent", help="model-based (default), sac, ppo, another preset name, or a preset file")
    parser.add_argument("--seed", type=int, help=_SEED_HELP)
    parser.add_argument("--envs", type=int, help="the number of parallel environments (default: from the preset)")
    parser.add_argument("--resume", action="store_true", help=_RESUME_HELP)
    parser.add_argument("--actions", type=int, help="the maximum number of actions in training")
    parser.add_argument("--start-from", metavar="RUN", help="initialize the policy from a run or a shipped controller")
    _add_mismatch_option(parser)
    parser.add_argument(
        "--cluster", help="run the solvers on Dask workers: local, a scheduler address, or a Slurm configuration file"
    )


def _add_init_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="the directory of a transient OpenFOAM case")
    parser.add_argument(
        "--run-script",
        metavar="NAME",
        help="run this script of the case in a copy, to create the mesh and the initial fields",
    )


def _add_check_arguments(parser: ArgumentParser) -> None:
    _add_output_option(parser, "the image file for the plot of probes and actuators (default: in the cache)")
    _add_environment_options(parser)
    parser.add_argument("case", metavar="CASE", help=_CASE_HELP)


def _add_evaluate_arguments(parser: ArgumentParser) -> None:
    _add_output_option(parser, "the output directory")
    _add_environment_options(parser)
    parser.add_argument("source", metavar="RUN", help=_RUN_HELP)
    parser.add_argument("--case", help="the case to evaluate on (default: the case of the run)")
    _add_mismatch_option(parser)


def _add_simulate_arguments(parser: ArgumentParser) -> None:
    _add_output_option(parser, "the output directory")
    _add_environment_options(parser)
    parser.add_argument("case", metavar="CASE", help=_CASE_HELP)
    parser.add_argument(
        "--forcing",
        help="open-loop actions: a constant such as 0.2, a sine such as sine:amplitude=0.1,0.2:strouhal=0.15, or a CSV "
        "file; comma-separated values run a parameter sweep",
    )


def _add_report_arguments(parser: ArgumentParser) -> None:
    _add_output_option(parser, "the output directory, or a file name that ends in .html")
    parser.add_argument("runs", nargs="+", metavar="RUN", help="an output directory of train or evaluate")


def _add_export_arguments(parser: ArgumentParser) -> None:
    _add_output_option(parser, "the output file (default: policy.onnx in the run directory)")
    parser.add_argument("source", metavar="RUN", help=_RUN_HELP)
    parser.add_argument("--format", choices=["onnx"], help="the file format (default: onnx)")


def _add_mesh_arguments(parser: ArgumentParser) -> None:
    _add_output_option(parser, "the output directory (default: meshes/SHAPE)")
    parser.add_argument("shape", metavar="SHAPE", help=_SHAPE_HELP)
    parser.add_argument("--layers", type=int, help="the number of layers (default: 20, or as a whole domain requires)")
    parser.add_argument(
        "--first-height",
        type=float,
        metavar="H",
        help="the height of the first layer (default: 0.005 times the size of the outline)",
    )
    parser.add_argument("--growth", type=float, metavar="R", help="the height ratio of adjacent layers (default: 1.2)")
    parser.add_argument("--nodes", type=int, help="resample the outline to this number of nodes, keeping its corners")
    parser.add_argument("--agent", help="an output directory of mesh-train (default: the general agent)")
    parser.add_argument(
        "--method", choices=["agent", "extrude"], help="grow the layers with the agent, or along smoothed normals"
    )
    parser.add_argument(
        "--raw", action="store_true", help="allow the paper's step lengths, 0.75 to 2.25 times the nominal layer height"
    )
    parser.add_argument("--case", action="store_true", help="mesh a whole domain, and write a laminar case for it")
    parser.add_argument("--mesh-only", action="store_true", help="mesh a whole domain without writing a case")
    parser.add_argument("--reynolds", type=float, metavar="RE", help="the chord Reynolds number (default: 100)")
    parser.add_argument("--angle", type=float, metavar="DEGREES", help="the angle of attack (default: 0)")
    parser.add_argument("--chord", type=float, help="scale the body to this chord length (default: no scaling)")
    parser.add_argument("--y-plus", type=float, metavar="Y", help="the y+ of the first cell center, with --mesh-only")
    parser.add_argument(
        "--jet",
        action="append",
        dest="jets",
        metavar="LOCATION",
        help="add a jet, as in angle=90,width=0.08 or position=0.25, with the width in chords and the position as a "
        "fraction of the perimeter; may be repeated",
    )


def _add_mesh_train_arguments(parser: ArgumentParser) -> None:
    _add_output_option(parser, "the run directory (default: runs/mesher-PRESET)")
    parser.add_argument("shapes", nargs="+", metavar="SHAPE", help=f"{_SHAPE_HELP}; or 'generated' for random outlines")
    parser.add_argument("--preset", help="a preset name or file (default: paper, or general for generated outlines)")
    parser.add_argument("--seed", type=int, help=_SEED_HELP)
    parser.add_argument("--episodes", type=int, help="the number of training episodes (default: from the preset)")
    parser.add_argument("--resume", action="store_true", help=_RESUME_HELP)
    _add_set_option(parser, "scheme.neighbours=7")


def _add_cache_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--clear", action="store_true", help="delete all cached meshes and flows")


def _add_install_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("library", choices=["cluster", "onnx", "tensorforce"], help="the optional library to install")
