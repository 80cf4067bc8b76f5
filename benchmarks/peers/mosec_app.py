"""mosec with its batching on and its shortest wait, around a peer or our Classifier."""

import os
from pathlib import Path

import orjson
from mosec import Runtime, Server, Worker


class Classify(Worker):
    def __init__(self) -> None:
        super().__init__()
        folder, device = Path(os.environ["PEER_MODEL"]), os.environ["PEER_DEVICE"]
        if (folder / "manifest.json").exists():
            from fenlei import Classifier

            self.classify = Classifier.load(folder, device, threads=1).classify
        elif runtime := os.environ.get("PEER_RUNTIME"):
            from benchmarks.peers.encoders import RUNTIMES

            self.classify = RUNTIMES[runtime](folder)
        else:
            from benchmarks.peers.usual_recipe import UsualClassifier

            self.classify = UsualClassifier(folder, device).classify

    def deserialize(self, data: bytes) -> str:
        return orjson.loads(data)["text"]

    def forward(self, texts: list[str]) -> list:
        return self.classify(texts)

    def serialize(self, data: object) -> bytes:
        return orjson.dumps(data)


if __name__ == "__main__":
    server = Server()
    server.register_runtime({"/classify": [Runtime(Classify, max_batch_size=64, max_wait_time=1)]})
    server.run()
