"""A realistic mix of requests for every model that the server lists.

locust -f deploy/locustfile.py --host http://127.0.0.1:8000
"""

import os
import random

from locust import FastHttpUser, between, task

ENGLISH = [
    "My new card still has not arrived, can you check where it is?",
    "Why was I charged twice for the same payment?",
    "What exchange rate do you use at the weekend?",
    "The cash machine kept my card 😡",
    "I sent £250 to my landlord on Monday and it is still pending",
    "how do i change my pin",
]
CHINESE = [
    "2型糖尿病患者血糖控制的临床观察",
    "基于深度学习的桥梁裂缝检测方法",
    "農村土地流轉中的法律問題研究",
    "不同施肥方式对水稻产量的影响",
    "数字经济背景下中小企业融资困境与对策",
    "唐代边塞诗中的月亮意象",
]


class WebApp(FastHttpUser):
    """Mostly single short texts, with some explanations, batches, articles and mistakes."""

    wait_time = between(0.01, 0.1)
    default_headers = {"Authorization": f"Bearer {os.environ.get('FENLEI_API_KEY', 'none')}"}  # noqa: RUF012

    def on_start(self):
        self.model = random.choice(self.client.get("/models").json()["models"])
        # Chinese labels are the only hint at a model's language.
        self.texts = ENGLISH if "".join(self.model["labels"]).isascii() else CHINESE

    def send(self, route, kind, status=200, **fields):
        body = {"model": self.model["name"], **fields}
        with self.client.post(
            route, json=body, name=f"{route} {kind}", catch_response=True
        ) as reply:
            if reply.status_code != status:
                reply.failure(f"status {reply.status_code}, not {status}")
            elif "texts" in fields and len(reply.json()["results"]) != len(fields["texts"]):
                reply.failure("the reply has another number of results")
            else:
                reply.success()

    @task(70)
    def classify_one(self):
        self.send("/classify", "one", text=random.choice(self.texts))

    @task(15)
    def explain_one(self):
        self.send("/attention", "one", text=random.choice(self.texts), offsets="utf16")

    @task(8)
    def classify_batch(self):
        self.send("/classify", "batch", texts=random.choices(self.texts, k=random.randint(2, 64)))

    @task(4)
    def classify_article(self):
        self.send("/classify", "article", text=" ".join(random.choices(self.texts, k=150)))

    @task(3)
    def make_a_mistake(self):
        self.send("/classify", "mistake", status=422, txt="a misspelt field")
