"""Rewrites the reference tables in docs/ from the code. `make docs` runs it, and a test checks."""

import re
import runpy
from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic import BaseModel

from thawline.config import Config, Placement, PluginSpec, Rule, default_text
from thawline.config.events import EventSettings
from thawline.config.llm import LlmSettings
from thawline.config.reference import describe
from thawline.domain import clock, event_types, limits
from thawline.pipeline import registry

ROOT = Path(__file__).parents[1]
_BLOCK = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)


def regenerated(page: Path) -> str:
    def fill(block: re.Match[str]) -> str:
        kind, *arguments = block[2].split()
        return f"{block[1]}{_KINDS[kind](*arguments)}\n{block[3]}"

    return _BLOCK.sub(fill, page.read_text())


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        f"| {' | '.join(cell.replace('|', '&#124;') for cell in line)} |" for line in lines
    )


def _keys(settings: type[BaseModel]) -> str:
    rows = [
        (f"`{key}`", default if default.startswith("(") else f"`{default}`", meaning)
        for key, default, meaning in describe(settings)
    ]
    return _table(("Key", "Default", "Meaning"), rows) if rows else "It has no options."


def _settings(table: str) -> str:
    entries = {"strategies": PluginSpec, "placements": Placement, "rules": Rule, "llm": LlmSettings}
    return _keys(entries.get(table) or Config.model_fields[table].annotation)


def _options(plugin: str) -> str:
    return _keys(registry.options_type(registry.find(plugin)))


def _calls() -> str:
    rows = []
    for proto in sorted(ROOT.glob("protos/thawline/v1/*.proto")):
        service = re.search(r"service (\w+)", proto.read_text())[1]
        link = f"[{service}](../{proto.relative_to(ROOT)})"
        for comment, call in re.findall(r"((?:  //.*\n)*)  rpc (\w+)", proto.read_text()):
            rows.append((link, f"`{call}`", " ".join(comment.replace("//", "").split())))
    return _table(("Service", "Call", "What it does"), rows)


def _limits() -> str:
    rows = {
        "Characters in an id, a category, a key or an event type": limits.ID_LENGTH,
        "Characters in a title": limits.TITLE_LENGTH,
        "Characters in an item's text": limits.TEXT_LENGTH,
        "Characters in an attribute, context value, interest or image URI": limits.VALUE_LENGTH,
        "Attributes, categories, interests or context keys in one record": limits.FIELDS,
        "Numbers in an embedding": limits.EMBEDDING_SIZE,
        "Bytes in an HTTP request, before and after gzip": limits.BODY_BYTES,
        "Opening square brackets in a JSON request": limits.JSON_ARRAYS,
        "Records in one write": limits.BATCH_SIZE,
        "`count`": limits.COUNT,
        "Excluded, candidate or recent items": limits.ITEM_LIST,
        "Requests in one batch": limits.BATCH_REQUESTS,
        "Items over all the lists of one batch": limits.BATCH_COUNT,
        "Bytes of item `fields` in one response": limits.FIELD_BYTES,
        "Items shown after which a feed has no next page": limits.FEED_LENGTH,
        "Characters in a filter, and in those of a request's rules together": limits.FILTER_LENGTH,
        "Rules in a request": limits.RULES,
        "Levels of nesting in a filter": limits.FILTER_DEPTH,
        "Minutes that an event's time may be ahead of the server": limits.CLOCK_SKEW
        // clock.MINUTE,
    }
    return _table(("Limit", "At most"), [(name, f"{limit:,}") for name, limit in rows.items()])


def _event_types() -> str:
    rows = []
    for name, synonyms in event_types.SYNONYMS.items():
        undone = event_types.UNDOES.get(name)
        weight = f"undoes `{undone}`" if undone else f"{EventSettings().weigh(name, None):g}"
        rows.append((f"`{name}`", weight, ", ".join(f"`{each}`" for each in synonyms.split())))
    return _table(("Standard type", "Weight", "Other names"), rows)


_KINDS = {
    "event_types": _event_types,
    "settings": _settings,
    "options": _options,
    "calls": _calls,
    "limits": _limits,
    "defaults": lambda: f"```toml\n{default_text()}```",
}

if __name__ == "__main__":
    for path in ROOT.glob("docs/**/*.md"):
        if (text := regenerated(path)) != path.read_text():
            path.write_text(text)
    runpy.run_path(str(ROOT / "docs/openapi.py"), run_name="__main__")
