"""Checks with large programs or a package registry. `make test-ecosystem` runs them."""

import json
import sys
import threading
import tomllib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
import pytest
import yaml

from tests.helpers.paths import ROOT
from tests.helpers.servers import free_port, program, run, running, serving, wait_for

pytestmark = pytest.mark.ecosystem
MODEL = ROOT / "tests/format_1/blend"
CLIENT = """
import createClient from "openapi-fetch";
import type { paths } from "./api.js";

const client = createClient<paths>({ baseUrl: "URL" });
const { data } = await client.POST("/attention", { body: { text: "soup", offsets: "utf16" } });
const push: number | undefined = data && "tokens" in data ? data.tokens[0].contribution : undefined;
const { error } = await client.POST("/classify", { body: { text: "soup", model: "none" } });
console.log(JSON.stringify([typeof push, error?.error.code]));
// @ts-expect-error: the description knows that a text is a string.
await client.POST("/classify", { body: { text: 7 } });
"""


def call(name, *arguments, cwd=None, **variables):
    done = run(*arguments, program=[program(name)], cwd=cwd, **variables)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def is_ready(url):
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/ready", trust_env=False).status_code == 200


def test_compose_accepts_every_profile():
    for files in (["docker-compose.yml"], ["docker-compose.yml", "deploy/compose.gpu.yml"]):
        options = [each for file in files for each in ("-f", file)]
        done = call(
            "docker-compose", *options, "--profile", "*", "config", cwd=ROOT, FENLEI_API_KEY="k"
        )
        services = yaml.safe_load(done.stdout)["services"]
        for name in ("fenlei", "replica-2", "prometheus", "locust"):
            assert services[name]["environment"]["FENLEI_API_KEY"] == "k"


def test_a_rolling_restart_behind_traefik_fails_no_request():
    traefik, ports, front = program("traefik"), [free_port(), free_port()], free_port()
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_bytes())["services"]
    options = [
        each.replace(":8080", f"127.0.0.1:{front}").replace("/etc", str(ROOT / "deploy"))
        for each in services["traefik"]["command"]
    ]
    delay = str(services["replica-1"]["environment"]["FENLEI_STOP_DELAY"])
    url, statuses, done = f"http://127.0.0.1:{front}", [], threading.Event()

    def ask():
        with httpx.Client(base_url=url, trust_env=False) as client:
            while not done.is_set():
                statuses.append(client.post("/classify", json={"text": "soup"}).status_code)

    with ExitStack() as stack, ThreadPoolExecutor(8) as pool:

        def start(port):
            return stack.enter_context(serving(MODEL, "--port", port, FENLEI_STOP_DELAY=delay))

        replicas = list(map(start, ports))
        addresses = ",".join(f"127.0.0.1:{port}" for port in ports)
        stack.enter_context(running(traefik, *options, FENLEI_REPLICAS=addresses))
        wait_for(lambda: is_ready(url))
        callers = [pool.submit(ask) for _ in range(8)]
        try:
            for replica in replicas:
                replica.process.terminate()
                assert replica.process.wait(30) == 0
                new = start(replica.port)
                wait_for(lambda new=new: 'status="200"' in new.client.get("/metrics").text)
        finally:
            done.set()
        for caller in callers:
            caller.result()
    assert Counter(statuses).keys() == {200} and len(statuses) > 1000


def test_a_kube_apiserver_accepts_the_manifests(tmp_path):
    etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port = free_port()
    call("openssl", "genrsa", "-out", tmp_path / "accounts.key", "2048")
    (tmp_path / "tokens").write_text("token,admin,1,system:masters\n", "utf-8")
    kubectl = (
        f"--server=https://127.0.0.1:{port}",
        "--token=token",
        "--insecure-skip-tls-verify",
        f"--cache-dir={tmp_path}",
    )
    with (
        running(
            program("etcd"),
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peer}",
            cwd=tmp_path,
        ),
        running(
            *(program("kube-apiserver"), f"--etcd-servers={etcd}", f"--secure-port={port}"),
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--cert-dir=."),
            *("--endpoint-reconciler-type=none", "--token-auth-file=tokens"),
            *("--service-cluster-ip-range=10.0.0.0/24", "--service-account-issuer=test"),
            *(
                "--service-account-key-file=accounts.key",
                "--service-account-signing-key-file=accounts.key",
            ),
            cwd=tmp_path,
        ),
    ):
        wait_for(
            lambda: (
                run(*kubectl, "get", "--raw=/readyz", program=[program("kubectl")]).stdout == "ok"
            ),
            90,
        )
        for name in ("base", "gpu"):
            call("kubectl", *kubectl, "create", "namespace", name)
            call(
                "kubectl",
                *kubectl,
                "label",
                "namespace",
                name,
                "pod-security.kubernetes.io/warn=restricted",
            )
            done = call(
                "kubectl",
                *kubectl,
                "apply",
                "--warnings-as-errors",
                "-n",
                name,
                "-k",
                ROOT / "deploy/kubernetes" / name,
            )
            assert done.stdout.count(" created") == 5
        stored = call("kubectl", *kubectl, "get", "deployment/fenlei", "-n", "gpu", "-o", "json")
    (container,) = json.loads(stored.stdout)["spec"]["template"]["spec"]["containers"]
    assert (container["image"], container["resources"]["limits"]["nvidia.com/gpu"]) == (
        "fenlei:gpu",
        "1",
    )
    assert {"FENLEI_DEVICE", "FENLEI_API_KEY_FILE"} <= {each["name"] for each in container["env"]}


def test_a_generated_typescript_client_compiles_and_calls(tmp_path):
    (tmp_path / "package.json").write_text('{"type": "module"}', "utf-8")
    call(
        "npm",
        "install",
        "--no-audit",
        "openapi-typescript@7",
        "openapi-fetch@0",
        "typescript@5",
        cwd=tmp_path,
    )
    with serving(MODEL) as server:
        (tmp_path / "api.json").write_bytes(server.client.get("/openapi.json").content)
        (tmp_path / "client.ts").write_text(
            CLIENT.replace("URL", f"http://127.0.0.1:{server.port}"), "utf-8"
        )
        call(
            "npx",
            "openapi-typescript",
            "api.json",
            "-o",
            "api.ts",
            "--default-non-nullable=false",
            cwd=tmp_path,
            REDOCLY_TELEMETRY="off",
        )
        call(
            "npx",
            "tsc",
            "--strict",
            "--module",
            "nodenext",
            "--target",
            "es2022",
            "client.ts",
            cwd=tmp_path,
        )
        assert json.loads(call("node", "client.js", cwd=tmp_path).stdout) == [
            "number",
            "unknown_model",
        ]


@pytest.mark.parametrize(
    "platform",
    [
        "x86_64-pc-windows-msvc",
        "aarch64-apple-darwin",
        "aarch64-manylinux_2_34",
        "x86_64-manylinux_2_34",
    ],
)
def test_the_pinned_dependencies_have_wheels(platform):
    """jieba is plain Python. chardetng-py has a wheel for this Python only on x86-64 Linux."""
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"][
        "optional-dependencies"
    ]
    done = call(
        *("uv", "pip", "compile", "pyproject.toml", "--constraint", "constraints.txt"),
        *(f"--extra={name}" for name in extras.keys() - {"dev"}),
        *(
            f"--python-platform={platform}",
            "--python-version=3.14",
            f"--python={sys.executable}",
        ),
        *("--only-binary=:all:", "--no-binary=jieba", "--no-annotate", "--no-header"),
        *["--no-binary=chardetng-py"] * (not platform.startswith("x86_64-manylinux")),
        cwd=ROOT,
        MACOSX_DEPLOYMENT_TARGET="14.0",
    )
    names = {line.split("==")[0] for line in done.stdout.splitlines()}
    assert names & {"onnxruntime", "onnxruntime-gpu"} == {
        "onnxruntime-gpu" if "x86_64" in platform else "onnxruntime"
    }
    assert ("uvloop" in names, "torch" in names) == ("windows" not in platform, True)
