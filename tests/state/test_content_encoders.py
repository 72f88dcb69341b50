"""Neural encoders: the real MiniLM, and a tiny CLIP that the test trains and exports."""

import json
import warnings

import numpy as np
import pytest

from support.tables import table_of
from thawline.config.content import ContentSettings
from thawline.domain.errors import InvalidInput
from thawline.domain.log import Item
from thawline.state.content import ContentIndex, neural

MINILM = ContentSettings(encoder="Xenova/all-MiniLM-L6-v2")
TITLES = ["Striker scores twice in the derby", "How to bake sourdough", "Probe lands on Mars"]
COLOURS = ["red", "green", "blue"]


def titled(titles):
    return table_of([Item(n, f"i{n}", title, position=n + 1) for n, title in enumerate(titles)])


def best(index, text):
    items, scores = index.likeness([], [1.0], [text]).nearest(5)
    return items[scores.argmax()]


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(InvalidInput, match=r"content\.encoder: cannot get config\.json"):
        ContentIndex(ContentSettings(encoder=str(tmp_path)), table_of([]), None)


@pytest.mark.slow
def test_minilm_matches_by_meaning():
    items = titled(TITLES)
    index = ContentIndex(MINILM, items, ContentIndex.fit(MINILM, items))
    assert [best(index, text) for text in ("football", "cooking", "space travel")] == [0, 1, 2]
    assert best(index, "cooking, but no football") == 1
    items.put([Item(3, "new", "Guitar chords for beginners", position=9)])
    index.update([3])
    assert best(index, "guitar") == 3  # by its words, before the encoder has got to it
    index.backlog.wait(60)
    assert best(index, "music") == 3 and index.vectors(np.arange(4)).shape == (4, 384)


@pytest.mark.slow
def test_a_fit_reuses_vectors_and_leaves_what_it_has_no_time_for(monkeypatch):
    items = titled(TITLES)
    first, encoded, encode = ContentIndex.fit(MINILM, items[:2]), [], neural.Encoder.item
    monkeypatch.setattr(
        neural.Encoder, "item", lambda self, item: encoded.append(item.number) or encode(self, item)
    )
    hurried = ContentIndex.fit(MINILM, items, first, seconds=0)
    assert encoded == []
    whole = ContentIndex.fit(MINILM, items, hurried)
    assert encoded == [2] and np.array_equal(whole["codes"][:2], first["codes"])
    worker = ContentIndex(MINILM, items, hurried)
    worker.backlog.wait(60)
    assert encoded == [2, 2] and best(worker, "space travel") == 2


@pytest.mark.parametrize("from_hub", [True, False])
def test_weights_in_a_data_file_beside_the_model(tmp_path, monkeypatch, from_hub):
    import huggingface_hub
    import onnx
    import tokenizers

    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir()
    (snapshot / "onnx").mkdir(parents=True)
    (blobs / "config.json").write_text("{}")
    words = tokenizers.models.WordLevel({"?": 0, "red": 1}, "?")
    tokenizers.Tokenizer(words).save(str(blobs / "tokenizer.json"))
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        lookup (int64[1, n] input_ids) => (float[1, n, 32] out) { out = Gather(table, input_ids) }
    """)
    table = np.eye(32, dtype=np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    onnx.save(model, blobs / "model.onnx", save_as_external_data=True, location="model.onnx_data")

    def download(_, name):
        """As the hub's cache has it: a link to a blob of another name."""
        blob = blobs / name.removeprefix("onnx/")
        (snapshot / name).symlink_to(blob.rename(blobs / f"sha-{len(name)}"))
        return str(snapshot / name)

    if from_hub:
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    else:
        for name in "config.json", "tokenizer.json", "onnx/model.onnx", "onnx/model.onnx_data":
            download("", name)
    encoder = neural.Encoder("nobody/lookup" if from_hub else str(snapshot), None)
    assert np.array_equal(encoder.text("red"), table[1])


@pytest.fixture(scope="module")
def tiny_clip(tmp_path_factory):
    """The CLIP architecture, taught three colours, in the layout of ONNX models on the hub."""
    import tokenizers
    import torch
    import transformers

    folder = tmp_path_factory.mktemp("clip")
    (folder / "onnx").mkdir()
    vocabulary = {word: number for number, word in enumerate(["?", *COLOURS, "<end>"])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "?"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        "$A <end>", special_tokens=[("<end>", 4)]
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    pixels = {"crop_size": {"height": 16}, "image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(pixels))

    torch.manual_seed(0)
    size = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    size["num_hidden_layers"] = 1
    config = transformers.CLIPConfig(
        text_config=size | {"vocab_size": 5, "eos_token_id": 4, "bos_token_id": 0},
        vision_config=size | {"image_size": 16, "patch_size": 8},
        projection_dim=16,
    )
    config.save_pretrained(folder)
    clip = transformers.CLIPModel(config)
    ids = torch.tensor([tokenizer.encode(colour).ids for colour in COLOURS])
    images = (torch.eye(3)[:, :, None, None].expand(3, 3, 16, 16) - 0.5) / 0.25
    optimiser = torch.optim.Adam(clip.parameters(), 3e-3)
    for _ in range(60):
        optimiser.zero_grad()
        clip(input_ids=ids, pixel_values=images, return_loss=True).loss.backward()
        optimiser.step()

    class Tower(torch.nn.Module):
        def __init__(self, body, projection):
            super().__init__()
            self.body, self.projection = body, projection

        def forward(self, inputs):
            return self.projection(self.body(inputs).pooler_output)

    towers = [
        ("text", Tower(clip.text_model, clip.text_projection), ids, "input_ids", "text_embeds"),
        (
            "vision",
            Tower(clip.vision_model, clip.visual_projection),
            images,
            "pixel_values",
            "image_embeds",
        ),
    ]
    for name, tower, sample, given, made in towers:
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                tower.eval(),
                (sample[:1],),
                folder / "onnx" / f"{name}_model.onnx",
                input_names=[given],
                output_names=[made],
                dynamic_axes={"input_ids": {1: "tokens"}} if name == "text" else None,
                dynamo=False,
            )
    return str(folder)


@pytest.mark.slow
def test_an_interest_matches_a_cover(tiny_clip, tmp_path):
    from PIL import Image

    covers = tmp_path / "my covers"
    covers.mkdir()
    Image.new("RGB", (40, 90), "#f00").save(covers / "a.jpg")
    Image.new("RGBA", (90, 40), "#0f0").save(covers / "b.png")
    Image.new("RGB", (9, 9), "#00f").convert("P").save(covers / "c.gif")
    Image.new("RGB", (9, 9), "#00f").save(tmp_path / "outside.png")
    (covers / "link.png").symlink_to(tmp_path / "outside.png")
    (covers / "broken.png").write_text("not a picture")
    uris = ["a.jpg", (covers / "b.png").as_uri(), str(covers / "c.gif")]
    uris += ["../outside.png", "link.png", "broken.png", "missing.png", "s3://covers/a.jpg"]
    items = table_of([Item(n, f"i{n}", image_uri=uri) for n, uri in enumerate(uris)])
    settings = ContentSettings(encoder=tiny_clip, image_folder=covers)
    index = ContentIndex(settings, items, ContentIndex.fit(settings, items))
    assert [best(index, colour) for colour in COLOURS] == [0, 1, 2]
    assert not index.vectors(np.arange(3, len(items))).any()
