"""The usual recipe behind a plain route. It is `async`, which on one core beats the thread pool."""

import os
from pathlib import Path

from fastapi import FastAPI
from pydantic import BaseModel

from benchmarks.peers.usual_recipe import UsualClassifier

app = FastAPI()
model = UsualClassifier(Path(os.environ["PEER_MODEL"]), os.environ["PEER_DEVICE"])


class Request(BaseModel):
    text: str


@app.post("/classify")
async def classify(request: Request) -> dict[str, str | float]:
    return model.classify([request.text])[0]
