"""Trained models from Hugging Face, with sentences to calibrate and judge them on. It needs torch and transformers.

python -m tests.benchmarks.trained FOLDER

The sentences are those of Python's own language reference, which comes with the interpreter.
"""

import re
import shutil
import sys
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download

from tests.benchmarks.architectures import export

MINILM = "Xenova/all-MiniLM-L6-v2"
T5_ENCODERS = {"t5-small": "google-t5/t5-small", "flan-t5-small": "google/flan-t5-small"}


def sentences():
    text = " ".join(" ".join(topics.values()).split())
    found = sorted(set(re.findall(r"(?<=\. )[A-Z][a-z]+ [A-Za-z ,\-]{30,220}\.", text)))
    return [found[index] for index in np.random.default_rng(0).permutation(len(found))]


def tokens(repository, texts, length):
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    return dict(tokenizer(texts, padding="max_length", truncation=True, max_length=length, return_tensors="np"))


if __name__ == "__main__":
    folder, texts = Path(sys.argv[1]), sentences()
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(hf_hub_download(MINILM, "onnx/model.onnx"), folder / "minilm.onnx")
    (folder / "sentences.txt").write_text("\n".join(texts[:500]) + "\n")
    np.savez(folder / "minilm-eval.npz", **tokens(MINILM, texts[:200], 64))
    np.savez(folder / "minilm-calibration.npz", **tokens(MINILM, texts[200:300], 64))
    for name, repository in T5_ENCODERS.items():
        data = {key: tokens(repository, texts[:32], 32)[key] for key in ("input_ids", "attention_mask")}
        np.savez(folder / f"{name}-eval.npz", **data)
        model = transformers.T5EncoderModel.from_pretrained(repository, use_cache=False, dtype=torch.float32)
        example = {key: torch.from_numpy(value[:2]) for key, value in data.items()}
        export(model, 0, example, folder / f"{name}.onnx", dynamic_axes={key: {0: "batch"} for key in example})
