"""The LLM client against an HTTP server, and the `[llm]` table."""

import asyncio
import time
from email.utils import formatdate

import pytest

from support.llm_server import LlmServer, completion, failure
from thawline import config
from thawline.config.llm import LlmSettings
from thawline.domain.errors import InvalidInput
from thawline.pipeline import registry
from thawline.pipeline.host import LocalHost
from thawline.plugin import LlmClient, NoAnswer, json_objects, object_schema
from thawline.plugin.llm.circuit_breaker import CircuitBreaker
from thawline.plugin.llm.endpoint import Endpoint


@pytest.fixture
def server():
    with LlmServer() as running:
        running.script = lambda _: completion("fine")
        yield running


def client_of(server, **settings):
    return LlmClient(LlmSettings(**{"model": "m", "base_url": server.url, **settings}), LocalHost())


async def ask(client, prompt="hello"):
    return await client.ask(prompt, object_schema(), lambda text: text or None)


@pytest.mark.parametrize(
    "content",
    [
        "<think>[9, 8]</think>\n[2, 1]",
        "perhaps [9, 8, 7, 6]\n</think>\n\n[2, 1]",
        [{"type": "text", "text": "[2,"}, {"type": "text", "text": " 1]"}],
        [
            {"type": "thinking", "thinking": [{"type": "text", "text": "[9, 8]"}]},
            {"type": "text", "text": "[2, 1]"},
        ],
    ],
)
async def test_reasoning_is_no_part_of_the_answer(server, content):
    server.script = lambda _: completion(content)
    assert await ask(client_of(server)) == "[2, 1]"


@pytest.mark.parametrize("content", [None, "<think>perhaps [9, 8]", "Let me see, [9, 8] or"])
async def test_reasoning_that_was_cut_off_is_not_read(server, content):
    server.script = lambda _: completion(content, "length")
    with pytest.raises(NoAnswer, match="ran out of max_tokens"):
        await ask(client_of(server))


async def test_certificates_are_loaded_once_and_no_connection_is_left_open(server, monkeypatch):
    made, connect = [], Endpoint._connect
    monkeypatch.setattr(Endpoint, "_connect", lambda self: made.append(self) or connect(self))
    client = client_of(server)
    assert [await ask(client), await ask(client)] == ["fine", "fine"] and len(made) == 1
    assert [each["Connection"] for each in server.headers] == ["close", "close"]


async def test_a_reasoning_model_has_room_to_answer(server):
    def reasoning(body):
        if "max_tokens" in body:
            return failure(400, "'max_tokens' is not supported. Use 'max_completion_tokens'.")
        if "temperature" in body:
            return failure(400, "'temperature' does not support 0 with this model.")
        return completion("fine" if body["max_completion_tokens"] > 5_000 else "", "stop")

    server.script = reasoning
    client = client_of(server)
    assert [await ask(client), await ask(client)] == ["fine", "fine"]
    assert len(server.bodies) == 4 and "response_format" in server.bodies[-1]


async def test_a_limit_past_a_small_models_context_is_lowered(server):
    refusal = failure(400, "This model's maximum context length is 4096 tokens.")
    server.script = lambda body: refusal if body["max_tokens"] > 4_000 else completion("fine")
    assert await ask(client_of(server)) == "fine"
    assert server.bodies[-1]["max_tokens"] == 2_048 and "response_format" in server.bodies[-1]


@pytest.mark.parametrize(
    "refusal",
    [
        failure(400, "Unsupported parameter: 'response_format'"),
        failure(422, "json_schema is not available"),
        failure(400, "Invalid request"),
        failure(500, "failed to parse grammar"),
    ],
)
async def test_a_schema_is_dropped_however_it_is_refused(server, refusal):
    server.script = lambda body: refusal if "response_format" in body else completion("fine")
    client = client_of(server)
    assert [await ask(client), await ask(client)] == ["fine", "fine"]
    assert len(server.bodies) == 3


async def test_one_refused_prompt_does_not_cost_the_schema(server):
    server.script = lambda body: failure(400) if "rude" in str(body) else completion("fine")
    client = client_of(server)
    with pytest.raises(NoAnswer, match="answered HTTP 400"):
        await ask(client, "rude")
    await ask(client)
    assert "response_format" in server.bodies[-1]


async def test_the_servers_words_are_logged_without_the_key(server, caplog, monkeypatch):
    monkeypatch.setenv("MY_KEY", "k-123")
    server.script = lambda _: failure(404, "k-123 has no model named m")
    with pytest.raises(NoAnswer, match=r"^answered HTTP 404$"):
        await ask(client_of(server, api_key_env="MY_KEY"))
    assert "has no model named m" in caplog.text and "k-123" not in caplog.text


@pytest.mark.parametrize("as_date", [False, True])
async def test_retry_after_is_obeyed(server, as_date):
    header = formatdate(time.time() + 600, usegmt=True) if as_date else "600"
    server.script = lambda _: failure(429, retry_after=header)
    client = client_of(server)
    for cause in ("answered HTTP 429", "asked by its server to wait"):
        with pytest.raises(NoAnswer, match=cause):
            await ask(client)
    assert len(server.bodies) == 1 and 500 < client.pause <= 600


async def test_calls_resume_when_the_server_said(server):
    replies = [completion("fine"), failure(429, retry_after="0.01")]
    server.script = lambda _: replies.pop()
    client = client_of(server, breaker_failures=1, breaker_pause=600)
    with pytest.raises(NoAnswer):
        await ask(client)
    assert client.pause <= 0.01
    while client.unavailable:
        await asyncio.sleep(client.pause)
    assert await ask(client) == "fine"


@pytest.mark.parametrize("end", ["", "/", "/chat/completions"])
async def test_an_azure_url_keeps_its_query(server, monkeypatch, end):
    monkeypatch.setenv("MY_KEY", "k-1")
    root, path = server.url.removesuffix("/v1"), "/openai/deployments/mine"
    url = f"{root}{path}{end}?api-version=2024-10-21"
    await ask(client_of(server, base_url=url, api_key_env="MY_KEY"))
    assert server.paths == [f"{path}/chat/completions?api-version=2024-10-21"]
    assert server.headers[0]["api-key"] == "k-1"


async def test_what_is_meant_for_openai_goes_nowhere_else(server, monkeypatch):
    for name in ("API_KEY", "ORG_ID", "PROJECT_ID", "CUSTOM_HEADERS"):
        monkeypatch.setenv(f"OPENAI_{name}", "private: private")
    monkeypatch.setenv("MY_KEY", "k-1")
    await ask(client_of(server))
    await ask(client_of(server, api_key_env="MY_KEY"))
    assert not any("private" in str(headers) for headers in server.headers)


def test_the_breaker_tries_one_call_after_each_pause(monkeypatch):
    breaker, now = CircuitBreaker(failures=1, pause=10), time.monotonic()
    breaker.failed()
    assert not breaker.admit()
    monkeypatch.setattr(time, "monotonic", lambda: now + 100)
    assert [breaker.admit(), breaker.admit()] == [True, False]
    breaker.succeeded()
    assert [breaker.admit(), breaker.admit()] == [True, True]


def test_whole_objects_are_found_in_prose_and_in_a_cut_off_list():
    answer = 'Here {you} are: {"items": [{"number": 1}, {"number": 2}, {"num'
    assert list(json_objects(answer)) == [{"number": 1}, {"number": 2}]


TABLE = """
    [llm]
    model = "big"
    base_url = "http://127.0.0.1:1/v1"
    about = "A bookshop"
    api_key_env = "MY_KEY"
    daily_calls = 7
"""


def options_of(more="", table=TABLE):
    strategy = f'[strategies.llm]\nplugin = "llm"\nsources = ["popular"]\n{more}'
    return registry.resolve(config.parse(table + strategy), "llm")[1]


def test_a_strategy_inherits_the_table_and_its_budget():
    options = options_of('model = "small"')
    assert (options.model, options.about, options.api_key_env) == ("small", "A bookshop", "MY_KEY")
    assert options.base_url.port == 1 and options.daily_calls == 7 and options.shared_budget
    assert not options_of("daily_calls = 3").shared_budget


def test_another_server_does_not_get_the_tables_key():
    options = options_of('base_url = "http://127.0.0.1:2/v1"')
    assert options.model == "big" and not options.api_key_env and not options.shared_budget


def test_without_the_table_a_strategy_names_its_model():
    assert config.parse("").llm is None
    with pytest.raises(InvalidInput, match=r"strategies\.llm\.model"):
        options_of(table="")
