"""The servers that Thawline is measured against. `serving.py` starts them.

limit: a grpc.aio handler on uvloop that returns a fixed answer.
peer:  what a team builds itself: implicit's BM25 behind the same, with each user's history
       read through SQLAlchemy from SQLite, and events stored there durably.
"""

import csv
import sys
from pathlib import Path
from typing import Any

import grpc
import numpy as np
import sqlalchemy as sa
import uvloop
from implicit.nearest_neighbours import BM25Recommender
from scipy.sparse import csr_matrix

from thawline.v1 import event_pb2, event_pb2_grpc, recommendation_pb2_grpc
from thawline.v1.recommendation_pb2 import RecommendedItem, RecommendRequest, RecommendResponse

EVENTS = sa.Table(
    "events",
    sa.MetaData(),
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("user_id", sa.Text, index=True),
    sa.Column("item", sa.Integer),
)
HISTORY = sa.select(EVENTS.c.item).where(EVENTS.c.user_id == sa.bindparam("user_id"))


class Limit(recommendation_pb2_grpc.RecommendationServiceServicer):
    answer = RecommendResponse(items=[RecommendedItem(item_id=str(n)) for n in range(10)])

    async def Recommend(self, request: RecommendRequest, context: Any) -> RecommendResponse:
        return self.answer


class Peer(
    recommendation_pb2_grpc.RecommendationServiceServicer, event_pb2_grpc.EventServiceServicer
):
    def __init__(self, interactions: Path, database: Path) -> None:
        with interactions.open(newline="") as file:
            user_ids, item_ids = zip(*(row[:2] for row in list(csv.reader(file))[1:]), strict=True)
        names, items = np.unique(item_ids, return_inverse=True)
        users = np.unique(user_ids, return_inverse=True)[1]
        self.item_ids = names.tolist()
        self.numbers = {item_id: number for number, item_id in enumerate(self.item_ids)}
        self.model = BM25Recommender(K=100, num_threads=1)
        self.model.fit(csr_matrix((np.ones(len(items)), (users, items))), show_progress=False)
        self.sql = sa.create_engine(f"sqlite:///{database}").connect()
        self.sql.exec_driver_sql("PRAGMA journal_mode = WAL")
        EVENTS.create(self.sql)
        rows = zip(user_ids, items.tolist(), strict=True)
        self.sql.execute(EVENTS.insert(), [{"user_id": user, "item": item} for user, item in rows])
        self.sql.commit()

    async def Recommend(self, request: RecommendRequest, context: Any) -> RecommendResponse:
        seen = self.sql.execute(HISTORY, {"user_id": request.user_id}).scalars().all()
        row = csr_matrix((np.ones(len(seen)), seen, [0, len(seen)]), (1, len(self.item_ids)))
        items, scores = self.model.recommend(0, row, N=request.count)
        return RecommendResponse(
            items=[
                RecommendedItem(item_id=self.item_ids[item], score=score)
                for item, score in zip(items.tolist(), scores.tolist(), strict=True)
            ]
        )

    async def RecordEvents(
        self, request: event_pb2.RecordEventsRequest, context: Any
    ) -> event_pb2.RecordEventsResponse:
        rows = [{"user_id": e.user_id, "item": self.numbers[e.item_id]} for e in request.events]
        self.sql.execute(EVENTS.insert(), rows)
        self.sql.commit()
        return event_pb2.RecordEventsResponse(accepted=len(rows))


async def serve(servicer: Limit | Peer) -> None:
    server = grpc.aio.server()
    recommendation_pb2_grpc.add_RecommendationServiceServicer_to_server(servicer, server)
    if isinstance(servicer, Peer):
        event_pb2_grpc.add_EventServiceServicer_to_server(servicer, server)
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    print(f"127.0.0.1:{port}", flush=True)
    await server.wait_for_termination()


if __name__ == "__main__":
    uvloop.run(serve(Peer(*map(Path, sys.argv[2:])) if sys.argv[1] == "peer" else Limit()))
