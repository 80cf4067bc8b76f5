"""How soon `fenlei serve` is ready, and how much memory it takes once it has answered."""

import argparse
import json
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

from servers import serving

from fenlei.http.watching import DEMO_FOLDER, find_models


def measure(folder: Path) -> tuple[float, float]:
    with serving(["fenlei", "serve", str(folder), "--device", "cpu"], "/ready") as server:
        connection = HTTPConnection("127.0.0.1", server.port)
        for model in find_models(folder):
            for route in ("/classify", "/attention"):
                texts = ["my card has not arrived 糖尿病患者的临床观察"] * 2048
                connection.request("POST", route, json.dumps({"model": model.name, "texts": texts}))
                if "results" not in json.load(connection.getresponse()):
                    raise SystemExit(f"{route} failed")
        connection.close()
        status = Path(f"/proc/{server.pid}/status").read_text("utf-8")
        return server.seconds_to_ready, int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=DEMO_FOLDER, help="models to serve")
    folder = parser.parse_args().folder
    seconds, megabytes = zip(*(measure(folder) for _ in range(5)), strict=True)
    print(f"Ready in {median(seconds):.1f} s; peak memory {max(megabytes):.0f} MB")


if __name__ == "__main__":
    main()
