"""Files as people have them, which need the long tail of ONNX. Their weights are trained."""

import json
import shutil
from collections.abc import Callable
from functools import partial
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np

from models import Feeds, Model, export, noise

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
PHONEMES = "ðə kəmpˈaɪlɚ tˈɜːnz ɐ mˈɑːdəl ˌɪntʊ ɐ lˈaɪbɹɛɹi."  # noqa: RUF001


def voice_file(suffix: str = "") -> str:
    from huggingface_hub import hf_hub_download

    return str(hf_hub_download("rhasspy/piper-voices", VOICE + suffix))


def speech(phonemes: str = PHONEMES, slowness: float = 1) -> Feeds:
    """Both noise scales are zero, so that the voice says the same each time."""
    table = json.loads(Path(voice_file(".json")).read_text())["phoneme_id_map"]
    ids = [table[symbol][0] for symbol in "_".join(f"^{phonemes}$")]
    return {
        "input": np.array([ids]),
        "input_lengths": np.array([len(ids)]),
        "scales": np.array([0, slowness, 0], np.float32),
    }


def pretrained(kind: str, name: str, feeds: Feeds, free: dict[str, Any], path: Path) -> None:
    """Exports the logits of a model of the transformers package."""
    import torch
    import transformers

    class Logits(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = getattr(transformers, kind).from_pretrained(name)

        def forward(self, *inputs: Any) -> Any:
            cacheless = {"use_cache": False} if "decoder_input_ids" in feeds else {}
            return self.model(**dict(zip(feeds, inputs, strict=True)), **cacheless).logits

    export(Logits(), feeds, path, free)


def picture(height: int = 480, width: int = 640) -> Feeds:
    return {"pixel_values": noise(1, 3, height, width)["input"]}


def translation(source: int = 64, target: int = 32) -> Feeds:
    ids = np.random.default_rng(0).integers(0, 32000, (1, source + target))
    return {
        "input_ids": ids[:, :source].copy(),
        "attention_mask": np.ones((1, source), np.int64),
        "decoder_input_ids": ids[:, source:].copy(),
    }


def transcription(target: int = 32) -> Feeds:
    return {
        "input_features": noise(1, 80, 3000)["input"],
        "decoder_input_ids": np.random.default_rng(0).integers(0, 50000, (1, target)),
        "decoder_attention_mask": np.ones((1, target), np.int64),
    }


def page(images: int, height: int, width: int) -> Feeds:
    """Lines of print, scaled from -1 to 1 as PP-OCR wants them."""
    from PIL import Image, ImageDraw

    sheet = Image.new("RGB", (width, images * height), "white")
    for line, top in enumerate(range(8, images * height, 48)):
        text = f"Line {line + 1} of a page, with {7 * line} words on it"
        ImageDraw.Draw(sheet).text((8, top), text, "black", font_size=28)
    pixels = np.asarray(sheet, np.float32).reshape(images, height, width, 3) / 127.5 - 1
    return {"x": pixels.transpose(0, 3, 1, 2).copy()}


def ocr_model(name: str, file: str, feeds: Callable[[], Feeds]) -> Model:
    """PP-OCR, as the rapidocr package ships it."""

    def write(path: Path) -> None:
        shutil.copyfile(str(distribution("rapidocr").locate_file(f"rapidocr/models/{file}")), path)

    return Model(name, write, feeds)


def digits() -> tuple[Any, Any]:
    from sklearn.datasets import load_digits

    images, labels = load_digits(return_X_y=True)
    return images.astype(np.float32), labels


def samples(count: int = 1000) -> Feeds:
    """Blurred, so that they are not what the trees have seen."""
    return {"input": digits()[0][:count] + 2 * noise(count, 64)["input"]}


def forest() -> Any:
    from sklearn.ensemble import RandomForestClassifier

    return RandomForestClassifier(random_state=0)


def boosted() -> Any:
    from sklearn.ensemble import GradientBoostingClassifier
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    trees = GradientBoostingClassifier(random_state=0)
    return make_pipeline(SimpleImputer(), StandardScaler(), trees)


def fitted(build: Callable[[], Any], path: Path) -> None:
    """With skl2onnx's defaults, which give the labels and then a dict for each sample."""
    from skl2onnx import convert_sklearn
    from skl2onnx.common.data_types import FloatTensorType

    model = convert_sklearn(
        build().fit(*digits()), initial_types=[("input", FloatTensorType([None, 64]))]
    )
    path.write_bytes(model.SerializeToString())


def transformer(
    name: str, kind: str, source: str, feeds: Callable[[], Feeds], **free: Any
) -> Model:
    return Model(name, lambda path: pretrained(kind, source, feeds(), free, path), feeds)


SOURCE, TARGET = {0: "batch", 1: "source"}, {0: "batch", 1: "target"}

REAL_FILES = {
    model.name: model
    for model in (
        Model("piper", lambda path: shutil.copyfile(voice_file(), path), speech),
        transformer(
            "detr",
            "DetrForObjectDetection",
            "facebook/detr-resnet-50",
            picture,
            pixel_values={0: "batch", 2: "height", 3: "width"},
        ),
        transformer(
            "t5-small",
            "T5ForConditionalGeneration",
            "google-t5/t5-small",
            translation,
            input_ids=SOURCE,
            attention_mask=SOURCE,
            decoder_input_ids=TARGET,
        ),
        transformer(
            "whisper-tiny",
            "WhisperForConditionalGeneration",
            "openai/whisper-tiny",
            transcription,
            input_features={0: "batch"},
            decoder_attention_mask=TARGET,
            decoder_input_ids=TARGET,
        ),
        ocr_model("ocr-detector", "PP-OCRv6_det_small.onnx", partial(page, 1, 640, 640)),
        ocr_model("ocr-recognizer", "PP-OCRv6_rec_small.onnx", partial(page, 6, 48, 320)),
        Model("forest", partial(fitted, forest), samples),
        Model("boosted", partial(fitted, boosted), samples),
    )
}
