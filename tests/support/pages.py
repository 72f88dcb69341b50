"""The console's pages, read without a browser."""

from bs4 import BeautifulSoup

PATHS = "/", "/playground", "/items", "/experiments", "/models"


class Page:
    def __init__(self, response):
        self.status = response.status_code
        self.html = BeautifulSoup(response.text, "html.parser")

    def texts(self, selector):
        return [" ".join(each.get_text(" ").split()) for each in self.html.select(selector)]

    def text(self, selector="main"):
        return " ".join(self.texts(selector))

    def rows(self, selector):
        """A table's cells, by the first of each row."""
        rows = (
            [cell.get_text().strip() for cell in row("td")] for row in self.html.select(selector)
        )
        return {cells[0]: cells[1:] for cells in rows if cells}

    def link(self, text):
        return self.html.find("a", string=text)["href"]


def read_page(http, path, **query):
    return Page(http.get(path, params=query or None))
