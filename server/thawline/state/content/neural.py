"""Pretrained encoders in ONNX form: sentence transformers for text, and CLIP for pictures too."""

import json
import logging
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import numpy as np

from thawline.domain.errors import InvalidInput, MissingExtra, quoted
from thawline.domain.log import Item
from thawline.plugin import Vectors
from thawline.state.content.words import labels

log = logging.getLogger(__name__)

_SENTENCE, _TEXT, _VISION = "onnx/model.onnx", "onnx/text_model.onnx", "onnx/vision_model.onnx"
_TOKENS, _CLIP_TOKENS = 128, 77
CHARACTERS = 2_000
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF")


@cache
def load(model: str, image_folder: Path | None) -> "Encoder":
    """Once for each process: model swaps keep the encoder."""
    try:
        return Encoder(model, image_folder)
    except ImportError as error:
        raise MissingExtra("content.encoder", "encoders") from error


class Encoder:
    def __init__(self, model: str, image_folder: Path | None) -> None:
        from tokenizers import Tokenizer

        self._model = model
        clip = json.loads(self._file("config.json").read_bytes()).get("model_type") == "clip"
        if image_folder and not clip:
            raise InvalidInput(f"content.image_folder: {model} is not a CLIP model")
        self._tokenizer = Tokenizer.from_file(str(self._file("tokenizer.json")))
        self._tokenizer.enable_truncation(_CLIP_TOKENS if clip else _TOKENS)
        self._tokenizer.no_padding()
        self._text = self._session(_TEXT if clip else _SENTENCE)
        self._output = "text_embeds" if clip else self._text.get_outputs()[0].name
        self._folder = image_folder and image_folder.resolve()
        if image_folder:
            self._vision = self._session(_VISION)
            self._pixels = json.loads(self._file("preprocessor_config.json").read_bytes())
        self.dimensions = len(self.text("size"))

    def text(self, text: str, tokens: int = _TOKENS) -> Vectors:
        # One text at a time wastes nothing on padding, and a CPU gains little from batches.
        *first, end = self._tokenizer.encode(text[:CHARACTERS]).ids
        ids = np.array([[*first[: tokens - 1], end]], np.int64)
        known = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        inputs = {each.name: known[each.name] for each in self._text.get_inputs()}
        ((vector,),) = self._text.run([self._output], inputs)
        return _unit(vector.mean(axis=0) if vector.ndim == 2 else vector)

    def item(self, item: Item) -> Vectors:
        vector = np.zeros(self.dimensions, np.float32)
        if description := _describe(item):
            vector += self.text(description)
        if self._folder and item.image_uri:
            try:
                vector += self._picture(_inside(self._folder, item.image_uri))
            except Exception as error:  # decoders raise all sorts, and the text is still good
                log.warning("item %s: image left out: %s", quoted(item.item_id), error)
        return _unit(vector)

    def _picture(self, path: Path) -> Vectors:
        from PIL import Image, ImageOps

        crop = self._pixels["crop_size"]
        side = crop["height"] if isinstance(crop, dict) else crop
        with Image.open(path, formats=_FORMATS) as image:
            upright = ImageOps.exif_transpose(image).convert("RGBA")
        flat = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright)
        pixels = np.asarray(ImageOps.fit(flat.convert("RGB"), (side, side))) / 255
        pixels = (pixels - self._pixels["image_mean"]) / self._pixels["image_std"]
        batch = pixels.transpose(2, 0, 1)[None].astype(np.float32)
        return _unit(self._vision.run(["image_embeds"], {"pixel_values": batch})[0][0])

    def _session(self, name: str) -> Any:
        import onnx
        import onnxruntime

        # A large model keeps its weights in files beside it, such as `model.onnx_data`.
        tensors = onnx.load(path := self._file(name), load_external_data=False).graph.initializer
        for file in {e.value for t in tensors for e in t.external_data if e.key == "location"}:
            self._file(f"onnx/{file}")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # each worker has a core, and no more
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    def _file(self, name: str) -> Path:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        try:
            if Path(self._model).is_dir():
                Path(self._model, name).stat()
                return Path(self._model, name)
            # The cached copy comes first, so that a restart needs no network and keeps its space.
            cached = try_to_load_from_cache(self._model, name)
            return Path(cached if isinstance(cached, str) else hf_hub_download(self._model, name))
        except Exception as error:
            cause = type(error).__name__
            raise InvalidInput(
                f"content.encoder: cannot get {name} from {quoted(self._model)} ({cause}); name a "
                "folder or a Hugging Face model with ONNX files, such as Xenova/all-MiniLM-L6-v2"
            ) from error


def _inside(folder: Path, uri: str) -> Path:
    """Callers choose the URI, so it may reach nothing outside the folder."""
    if "://" in uri and not uri.startswith("file://"):
        raise ValueError("only local files are read")
    path = (folder / (unquote(urlsplit(uri).path) if "://" in uri else uri)).resolve()
    if not (path.is_relative_to(folder) and path.is_file()):
        raise ValueError("it is not a file in content.image_folder")
    return path


def _describe(item: Item) -> str:
    parts = (item.title, ", ".join((*item.categories, *labels(item))), item.text)
    return ". ".join(part for part in parts if part)


def _unit(vector: Vectors) -> Vectors:
    return vector / np.float32(np.linalg.norm(vector) or 1)
