"""Whole-frame and inner PSNR of each method on each suite. No method is told the noise."""

import harness
import numpy as np
import suites

import jaxdeblur

SUITES = ["levin", "levin@0.04", "bsd", "large", "colour", "scenes", "captures"]
METHODS = ["unrolled", "unrolled*4", "epll", "epll-fast", "gradnet", "tv", "hyper-laplacian", "wiener"]


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--methods", nargs="+", default=METHODS, help="unrolled*4 is four passes")
    parser.add_argument("--suites", nargs="+", default=SUITES, help="levin@0.04 is levin with 4%% noise")
    args = parser.parse_args()
    table = harness.Table(args.output / "quality.md", "method", *args.suites)
    for name in args.methods:
        solver = jaxdeblur.Unrolled(passes=int(name[-1])) if "*" in name else name
        cells = []
        for entry in args.suites:
            suite, _, noise = entry.partition("@")
            cases = suites.suite(args.data, suite, float(noise or 0.01))
            rows = suites.scores(suites.method(solver), cases, shift=suite == "captures")
            cells.append("{:.2f} / {:.2f}".format(*np.mean(rows, 0)[:2]))
        table.add(name, *cells)


if __name__ == "__main__":
    main()
