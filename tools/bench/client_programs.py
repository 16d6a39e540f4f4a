"""Programs that others wrote for ONNX Runtime, each called as its own manual shows.

A program sets itself up and returns its task. That returns text, or numbers.
"""

import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from models import cache_folder

Task = Callable[[], Any]

MODELS = cache_folder()
SENTENCES = [
    "The compiler turns a model into a library.",
    "A program links that library, and needs no other engine.",
    "It runs within the memory that its maker has allowed.",
    "Nothing else in the program has to change.",
]
SPEECH = MODELS / "speech.npy"
EXPORTS = {
    "feature-extraction": "sentence-transformers/all-MiniLM-L6-v2",
    "text-generation": "HuggingFaceTB/SmolLM2-135M-Instruct",
}


def rapidocr() -> Task:
    """Reads a page of twelve lines."""
    from PIL import Image, ImageDraw
    from rapidocr import RapidOCR

    page = Image.new("RGB", (900, 640), "white")
    for line, text in enumerate(3 * SENTENCES):
        ImageDraw.Draw(page).text((20, 20 + 50 * line), text, "black", font_size=28)
    engine = RapidOCR(params={"Global.log_level": "error"})
    return lambda: "\n".join(engine(page).txts)


def magika() -> Task:
    """Tells the types of 40 files of Python's library."""
    from magika import Magika

    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[:40]
    model = Magika()
    return lambda: " ".join(result.output.label for result in model.identify_paths(files))


def piper() -> Task:
    """Says the sentences, with no noise."""
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice, SynthesisConfig

    file = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    voice = PiperVoice.load(
        *(hf_hub_download("rhasspy/piper-voices", file + ending) for ending in ("", ".json"))
    )
    config, text = SynthesisConfig(noise_scale=0, noise_w_scale=0), " ".join(SENTENCES)
    return lambda: np.concatenate([c.audio_float_array for c in voice.synthesize(text, config)])


def silero_vad() -> Task:
    """Finds the speech in what piper has said, three times with pauses."""
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    model, audio = load_silero_vad(onnx=True), torch.from_numpy(np.load(SPEECH))
    return lambda: " ".join(map(str, get_speech_timestamps(audio, model)))


def optimum(task: str) -> Any:
    from optimum.onnxruntime import pipeline

    return pipeline(task, model=str(MODELS / f"optimum-{task}"))


def feature_extraction() -> Task:
    """Embeds the sentences, one by one."""
    extract = optimum("feature-extraction")
    return lambda: np.concatenate([tokens for (tokens,) in extract(SENTENCES)])


def text_generation() -> Task:
    """Goes on from the sentences with 32 greedy tokens."""
    generate = optimum("text-generation")
    options = {"min_new_tokens": 32, "max_new_tokens": 32, "do_sample": False}
    return lambda: generate(" ".join(SENTENCES), **options)[0]["generated_text"]


def export(name: str, task: str, folder: Path) -> None:
    from optimum.exporters.onnx import main_export

    if not folder.exists():
        partial = folder.with_name(f"{folder.name}.partial")
        main_export(name, partial, task=task, library_name="transformers", do_validation=False)
        partial.rename(folder)


def prepare() -> None:
    """Makes the files that the programs read, with ONNX Runtime."""
    MODELS.mkdir(parents=True, exist_ok=True)
    for task, name in EXPORTS.items():
        kind = f"{task}-with-past" if task == "text-generation" else task
        export(name, kind, MODELS / f"optimum-{task}")
    if not SPEECH.exists():
        said = piper()()
        at_16_khz = np.interp(np.arange(0, len(said), 22050 / 16000), np.arange(len(said)), said)
        np.save(SPEECH, np.tile(np.pad(at_16_khz, 16000), 3).astype(np.float32))


PROGRAMS = {
    "rapidocr": rapidocr,
    "magika": magika,
    "silero-vad": silero_vad,
    "piper": piper,
    "feature-extraction": feature_extraction,
    "text-generation": text_generation,
}
