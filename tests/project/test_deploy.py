import csv
import json
import re
import sys
from contextlib import suppress
from importlib.metadata import distributions, requires

import httpx
import pytest
import yaml

from tests.helpers.paths import ROOT
from tests.helpers.servers import free_port, program, run, running, serving, wait_for

ALERTS = ROOT / "deploy/prometheus/alerts.yml"


KEY = "deploy-key"


def test_every_query_of_the_dashboard_has_data_under_locusts_load(tmp_path):
    config = yaml.safe_load((ROOT / "deploy/prometheus/prometheus.yml").read_bytes())
    (tmp_path / "key").write_text(KEY, "utf-8")
    address, (job,) = f"127.0.0.1:{free_port()}", config["scrape_configs"]
    with serving(FENLEI_API_KEY=KEY) as server:
        config |= {"global": {"scrape_interval": "500ms"}, "rule_files": [str(ALERTS)]}
        job["static_configs"] = [{"targets": [f"127.0.0.1:{server.port}"]}]
        job["authorization"]["credentials_file"] = str(tmp_path / "key")
        del job["dns_sd_configs"]
        (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config), "utf-8")
        with running(
            program("prometheus"),
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={address}",
            cwd=tmp_path,
        ):
            wait_for(lambda: query(address, "up == 1"))
            run_locust(server, tmp_path)
            dashboard = json.loads((ROOT / "deploy/grafana/dashboard.json").read_bytes())
            queries = [each["expr"] for panel in dashboard["panels"] for each in panel["targets"]]
            assert len(queries) > 10
            assert [each for each in queries if not query(address, each)] == []


def query(address, expression):
    """Its values that are numbers."""
    fields = {"query": expression.replace("$__rate_interval", "1m")}
    with suppress(httpx.TransportError, json.JSONDecodeError):  # It is still starting.
        reply = httpx.get(f"http://{address}/api/v1/query", params=fields, trust_env=False).json()
        return [each for each in reply["data"]["result"] if each["value"][1] != "NaN"]


def test_each_alert_fires_when_it_should():
    cases = ALERTS.with_name("alerts.test.yml")
    done = run("test", "rules", cases, program=[program("promtool")])
    assert done.returncode == 0, done.stdout + done.stderr
    for rule in yaml.safe_load(ALERTS.read_bytes())["groups"][0]["rules"]:
        assert rule["alert"] in cases.read_text("utf-8")


def run_locust(server, tmp_path):
    done = run(
        *("-f", ROOT / "deploy/locustfile.py", "--host", f"http://127.0.0.1:{server.port}"),
        *("--headless", "--users", 20, "--spawn-rate", 20, "--run-time", "5s"),
        *("--csv", tmp_path / "load"),
        program=[sys.executable, "-m", "locust"],
        FENLEI_API_KEY=KEY,
    )
    assert done.returncode == 0, done.stderr
    with (tmp_path / "load_stats.csv").open(encoding="utf-8") as file:
        stats = {row["Name"]: row for row in csv.DictReader(file)}
    assert {"/classify one", "/attention one", "/classify batch", "/classify article"} <= set(stats)
    assert stats["Aggregated"]["Failure Count"] == "0"


def test_compose_publishes_on_loopback_only_and_its_gpu_file_insists_on_cuda():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_bytes())["services"]
    ports = [port for each in services.values() for port in each.get("ports", [])]
    assert len(ports) == 5 and all(port.startswith("127.0.0.1:") for port in ports)
    mounted = {volume.split(":")[0] for each in services.values() for volume in each["volumes"]}
    assert all((ROOT / each).exists() for each in mounted if each.startswith("./deploy"))
    on_gpu = yaml.safe_load((ROOT / "deploy/compose.gpu.yml").read_bytes())["services"]
    assert set(on_gpu) == {name for name in services if "fenlei:" in services[name]["image"]}
    for name, service in on_gpu.items():
        assert service["deploy"]["resources"]["reservations"]["devices"][0]["driver"] == "nvidia"
        if name != "training":
            assert service["image"] == "fenlei:gpu"
            assert service["environment"]["FENLEI_DEVICE"] == "cuda"
    for service in (services["fenlei"], services["training"], on_gpu["fenlei"]):
        assert f" AS {service['build']['target']}\n" in (ROOT / "Dockerfile").read_text("utf-8")


def test_the_images_for_a_gpu_look_where_gke_mounts_the_driver():
    stages = (ROOT / "Dockerfile").read_text("utf-8").split("\nFROM ")
    by_name = {stage.splitlines()[0].split()[-1]: stage for stage in stages}
    for name in ("gpu", "training"):
        assert "PATH=$PATH:/usr/local/nvidia/bin" in by_name[name]
        assert "LD_LIBRARY_PATH=/usr/local/nvidia/lib64" in by_name[name]


def test_kubernetes_scrapes_carry_the_key_that_the_pods_read():
    folder = ROOT / "deploy/kubernetes"
    deployment = (folder / "base/deployment.yaml").read_text("utf-8")
    assert "prometheus.io/scrape" not in deployment
    pod = yaml.safe_load(deployment)["spec"]["template"]["spec"]
    monitor = yaml.safe_load((folder / "pod-monitor.yaml").read_bytes())["spec"]
    (endpoint,), (container,) = monitor["podMetricsEndpoints"], pod["containers"]
    secret = endpoint["authorization"]["credentials"]
    assert {"name": "key", "secret": {"secretName": secret["name"]}} in pod["volumes"]
    key_file = {"name": "FENLEI_API_KEY_FILE", "value": f"/run/fenlei/{secret['key']}"}
    assert key_file in container["env"]
    assert endpoint["port"] == container["ports"][0]["name"]
    (labels,) = yaml.safe_load((folder / "base/kustomization.yaml").read_bytes())["labels"]
    assert monitor["selector"]["matchLabels"] == labels["pairs"]
    assert labels["pairs"][monitor["jobLabel"]] == "fenlei"


@pytest.mark.skipif(not any(distributions(name="onnxruntime-gpu")), reason="needs the GPU build")
def test_every_nvidia_library_that_serving_installs_is_pinned():
    wanted = re.findall(r"^nvidia-[\w-]+", "\n".join(requires("onnxruntime-gpu")), re.MULTILINE)
    pinned = re.findall(r"^(.+)==", (ROOT / "constraints.txt").read_text("utf-8"), re.MULTILINE)
    assert wanted and set(wanted) <= set(pinned)
