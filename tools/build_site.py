"""Build the course as a static site, whose widgets run in the browser. It needs npm.

python tools/build_site.py [OUTPUT_DIRECTORY] [--no-solutions] [--repository URL]
    [--notebooks DIRECTORY] [--exercises FILE]
"""

import argparse
import sys
from pathlib import Path

from cnnviz import CnnvizError
from cnnviz.files import NOTEBOOKS

ROOT = Path(__file__).resolve().parent.parent


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output_directory", nargs="?", type=Path, default=ROOT / "site")
    parser.add_argument("--no-solutions", action="store_true", help="omit the worked solutions")
    parser.add_argument("--repository", default="", help="the URL to show in the install section")
    parser.add_argument("--notebooks", type=Path, default=NOTEBOOKS, help="the lessons' directory")
    parser.add_argument(
        "--exercises",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="a Python file that calls register_exercise; it is not published",
    )
    options = parser.parse_args()
    sys.path.insert(0, str(ROOT))
    from website.build import build_site

    try:
        build_site(
            options.output_directory,
            options.notebooks,
            exercise_files=options.exercises,
            include_solutions=not options.no_solutions,
            repository_url=options.repository,
        )
    except (CnnvizError, OSError) as error:
        sys.exit(f"The site was not built. {error}")
    print("To see the site, run this, and open http://localhost:8000")
    print(f"    python3 -m http.server --directory {options.output_directory}")


if __name__ == "__main__":
    main()
