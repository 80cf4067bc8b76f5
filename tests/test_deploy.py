import csv
import sys
from pathlib import Path

import yaml
from servers import run, serving

ROOT = Path(__file__).parent.parent


def test_the_locustfile_runs_against_the_demo_models(tmp_path):
    with serving() as server:
        done = run(
            *("-f", ROOT / "deploy/locustfile.py", "--host", f"http://127.0.0.1:{server.port}"),
            *("--headless", "--users", 20, "--spawn-rate", 20, "--run-time", "5s"),
            *("--csv", tmp_path / "load"),
            program=[sys.executable, "-m", "locust"],
        )
    assert done.returncode == 0, done.stderr
    with (tmp_path / "load_stats.csv").open(encoding="utf-8") as file:
        stats = {row["Name"]: row for row in csv.DictReader(file)}
    assert {"/classify one", "/attention one", "/classify batch", "/classify article"} <= set(stats)
    assert stats["Aggregated"]["Failure Count"] == "0"


def test_compose_publishes_on_loopback_only_and_its_gpu_file_insists_on_cuda():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_bytes())["services"]
    assert [port for each in services.values() for port in each["ports"]] == [
        "127.0.0.1:8000:8000",
        "127.0.0.1:9090:9090",
    ]
    on_gpu = yaml.safe_load((ROOT / "deploy/compose.gpu.yml").read_bytes())["services"]["fenlei"]
    assert on_gpu["environment"]["FENLEI_DEVICE"] == "cuda"
    for service in (services["fenlei"], on_gpu):
        assert f" AS {service['build']['target']}\n" in (ROOT / "Dockerfile").read_text("utf-8")
