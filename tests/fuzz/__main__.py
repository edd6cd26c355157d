"""The command line: `python -m tests.fuzz --help`."""

import argparse
import pathlib
import sys

from . import campaign
from .generators import GENERATORS
from .shrinking import shrink


def main():
    parser = argparse.ArgumentParser("python -m tests.fuzz")
    parser.add_argument("--generator", default="tensors", choices=GENERATORS)
    parser.add_argument("--backends", type=lambda text: text.split(","))
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help="judge the seeds from START up to STOP that LOG lacks")
    run.add_argument("start", type=int)
    run.add_argument("stop", type=int)
    run.add_argument("log", type=pathlib.Path)
    for name, text in [
        ("show", "print a program"),
        ("shrink", "print a small one that fails alike"),
    ]:
        commands.add_parser(name, help=text).add_argument("seed", type=int)
    args = parser.parse_args()
    if args.command == "run":
        campaign.run(args.generator, range(args.start, args.stop), args.log, args.backends)
        return 0 if campaign.report(args.log) else 1
    generator = GENERATORS[args.generator]
    backends = args.backends or generator.backends(args.seed)
    source = generator.program(args.seed, backends)
    print(source if args.command == "show" else shrink(args.generator, source, backends[0]))
    return 0


if __name__ == "__main__":
    sys.exit(main())
