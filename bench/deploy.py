"""Times `pulumi preview` and `up` on labs of its own, and exits with 1 if a target is missed."""

import argparse
import os
import sys

from bench import bare_client
from bench.site import UP, new_site
from bench.targets import report
from lab.tools.pulumi import OPTIMISED


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.deploy", description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="take the best of so many previews")
    parser.add_argument("--hosts", type=int, nargs=3, default=[100, 1000, 5000])
    options = parser.parse_args()
    os.environ[OPTIMISED] = "yes"
    few, some, many = options.hosts

    def shown(what: str, hosts: int, seconds: float) -> float:
        print(f"{what}, {hosts:,} hosts: {seconds:.1f} s", flush=True)
        return seconds

    def preview(hosts: int, old: bool = False) -> float:
        with new_site(hosts, old) as site:
            site.establish()
            what = "preview of commit 82525bd" if old else "preview"
            return shown(what, hosts, site.preview_of_one_more(options.runs))

    small = preview(few)
    with new_site(some) as site:
        site.register()
        first = shown("first up", some, site.timed(*UP))
        usual = shown("preview", some, site.preview_of_one_more(options.runs))
        shown("up that adds one host", some, site.timed(*UP))
    with new_site(some) as site:
        site.register()
        bare = shown("bare client", some, bare_client.deploy(site.lab, site.plan()))
    earlier, large = preview(some, old=True), preview(many)
    return report(
        [
            (f"preview of {some:,} hosts, times that of commit 82525bd", usual / earlier, 0.25),
            (f"preview of {some:,} hosts, times that of {few:,}", usual / small, 1.5),
            (f"preview of {many:,} hosts, times that of {few:,}", large / small, 3),
            (f"first up of {some:,} hosts, times the bare client", first / bare, 1.5),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())
