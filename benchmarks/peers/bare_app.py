"""The least that an ASGI app can do to batch requests for our Classifier: no checks, no metrics."""

import asyncio
import os

import orjson

from fenlei import Classifier

model = Classifier.load(os.environ["PEER_MODEL"], os.environ["PEER_DEVICE"], threads=1)
waiting: dict[asyncio.Future, str] = {}


def run_batch() -> None:
    for future, result in zip(waiting, model.classify(waiting.values()), strict=True):
        future.set_result(result)
    waiting.clear()


async def app(scope: dict, receive, send) -> None:
    if scope["type"] != "http":
        return
    text, loop = orjson.loads((await receive())["body"])["text"], asyncio.get_running_loop()
    if not waiting:
        loop.call_soon(run_batch)
    waiting[future := loop.create_future()] = text
    body = orjson.dumps(await future)
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body})
