"""An async strategy that calls a service. The host times it out and falls back if it fails."""

import httpx
import numpy as np

from thawline.plugin import Options, Query, Ranking, Strategy


class EditorsOptions(Options):
    url: str
    """Answers GET ?country=.. with a JSON list of item ids, best first."""


class Editors(Strategy):
    """The front page that a content system chose for the request's country."""

    options: EditorsOptions
    timeout = 0.2

    def setup(self) -> None:
        self.http = httpx.AsyncClient()

    async def recommend(self, query: Query) -> Ranking:
        country = query.context.get("country", "")
        response = await self.http.get(self.options.url, params={"country": country})
        items = self.catalogue.numbers(response.raise_for_status().json())
        return query.top(items, -np.arange(len(items)), reason="Chosen by our editors")
