"""Times `fenlei train` on a data set, then measures the model on its test split through HTTP."""

import argparse
import json
import subprocess
import sys
import time
from http.client import HTTPConnection
from pathlib import Path

from servers import serving

from fenlei.tables.columns import Columns
from fenlei.tables.labelled import read_labelled
from fenlei.tables.scoring import measure
from fenlei.windows import slice_texts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `train`.")
    parser.add_argument("data", type=Path, help="a folder with train.tsv.gz and test.tsv.gz")
    parser.add_argument("--out", required=True, help="where to save the model")
    arguments, options = parser.parse_known_args()
    train = ["train", str(arguments.data / "train.tsv.gz"), "--out", arguments.out, *options]
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "fenlei", *train], check=True)
    seconds = time.perf_counter() - started

    test = read_labelled(arguments.data / "test.tsv.gz", Columns())
    predicted = []
    with serving(["fenlei", "serve", arguments.out], "/ready") as server:
        connection = HTTPConnection("127.0.0.1", server.port)
        for texts in slice_texts(test.texts, 20_000):
            connection.request("POST", "/classify", json.dumps({"texts": texts}))
            predicted += [
                (each["label"] or "",) for each in json.load(connection.getresponse())["results"]
            ]
    print(
        f"Trained in {seconds:.0f} s. Through HTTP: {measure(test.label_sets, predicted).summary()}"
    )


if __name__ == "__main__":
    main()
