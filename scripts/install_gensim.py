"""Builds gensim and installs it into the Python that runs this. It needs a C++ compiler.

gensim 4.4.0 has no wheel for Python 3.14, and the C files in its source package are too old to
compile. Without them, its build generates new ones. Once gensim has a wheel, delete this script
and list gensim in the `training` extra.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

VERSION = "4.4.0"
CONSTRAINTS = Path(__file__).parents[1] / "constraints.txt"
# The package lacks the source of this one extension, which only `gensim.similarities` uses.
CUTS = {
    "setup.py": "('gensim.similarities.fastss', 'gensim/similarities/fastss.c'),",
    "gensim/__init__.py": " similarities,",
}


def pip(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *arguments], check=True)


def main() -> None:
    with TemporaryDirectory() as scratch:
        pip("download", "--no-deps", "--no-binary=gensim", "--dest", scratch, f"gensim=={VERSION}")
        source = Path(scratch, f"gensim-{VERSION}")
        shutil.unpack_archive(f"{source}.tar.gz", scratch, filter="data")
        for generated in [*source.rglob("*.c"), *source.rglob("*.cpp")]:
            generated.unlink()
        for name, text in CUTS.items():
            (source / name).write_bytes((source / name).read_bytes().replace(text.encode(), b""))
        # Compile on every core.
        (source / "setup.cfg").write_text(f"[build_ext]\nparallel = {os.cpu_count()}\n", "utf-8")
        pip("install", "--constraint", CONSTRAINTS, source)


if __name__ == "__main__":
    main()
