"""Instructions as vectors: bags of words for a learned embedding, or a pretrained encoder's."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import torch
from torch import Tensor

from rollbook.agents.bc.config import LEARNED
from rollbook.agents.compute import repeatable
from rollbook.core.episode import Array
from rollbook.core.errors import RollbookError, UsageError, shorten
from rollbook.core.places import outside_input

Reader = Callable[[Sequence[str]], Tensor]  # B texts to (B, width)


def make_reader(language: str, instructions: Sequence[str]) -> Reader:
    """Make the reader that `language` names, for a policy that trains on `instructions`."""
    return _BagOfWords(instructions) if language == LEARNED else _SentenceEncoder(language)


class _BagOfWords:
    """A new instruction is understood through the words that it shares with those of training."""

    def __init__(self, instructions: Sequence[str]) -> None:
        self._places = {word: place for place, word in enumerate(vocabulary_of(instructions))}

    def __call__(self, texts: Sequence[str]) -> Tensor:
        bags = torch.zeros(len(texts), max(len(self._places), 1))
        for row, text in enumerate(texts):
            bags[row, [self._places[word] for word in _words(text) if word in self._places]] = 1
        return bags


def vocabulary_of(instructions: Sequence[str]) -> list[str]:
    """List the words that a learned embedding knows, in the order of its inputs."""
    return sorted({word for text in instructions for word in _words(text)})


def _words(text: str) -> list[str]:
    # Scripts that are written without spaces count each letter as a word.
    return re.findall(
        r"[\u0e00-\u0eff\u3040-\u9fff]|[^\W\u0e00-\u0eff\u3040-\u9fff]+", text.casefold()
    )


class _SentenceEncoder:
    """The mean of a frozen transformer's tokens, at unit length."""

    def __init__(self, name: str) -> None:
        self._tokeniser, self._model = _pretrained(name)
        self._known: dict[str, Tensor] = {}

    def __call__(self, texts: Sequence[str]) -> Tensor:
        for text in set(texts) - self._known.keys():  # singly: padding would change the rounding
            tokens = self._tokeniser(text, return_tensors="pt", truncation=True)
            with torch.no_grad(), repeatable():
                mean = self._model(**tokens).last_hidden_state[0].mean(dim=0).float()
            self._known[text] = mean / mean.norm()
        return torch.stack([self._known[text] for text in texts])


def token_reader(language: str, shape: tuple[int, int]) -> Callable[[str], Array]:
    """Make a function from a text to its tokens' features, by an encoder or from an .npz file."""
    read = _looked_up(language) if language.endswith(".npz") else _tokens(language, shape[0])

    def features(text: str) -> Array:
        if (found := read(text)).shape != shape:
            raise UsageError(
                f"language: {shorten(language)} gives features of the shape {found.shape}, "
                f"and {shape} is needed"
            )
        return found.astype(np.float32)

    return features


def _looked_up(file: str) -> Callable[[str], Array]:
    def read(text: str) -> Array:
        try:
            with np.load(outside_input(Path(file))) as known:
                return np.asarray(known[text], np.float32)
        except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
            raise UsageError(f"language: {file} gives no numbers for {text!r} ({error})") from None

    return read


def _tokens(name: str, length: int) -> Callable[[str], Array]:
    tokeniser, model = _pretrained(name)
    encoder = getattr(model, "text_model", model)  # of CLIP
    encoder = model.get_encoder() if model.config.is_encoder_decoder else encoder

    def read(text: str) -> Array:
        tokens = tokeniser(text, return_tensors="pt")
        if (count := tokens["input_ids"].shape[1]) > length:
            raise UsageError(f"{shorten(text)} has {count} tokens, and at most {length} fit")
        with torch.no_grad(), repeatable():
            rows = encoder(**tokens).last_hidden_state[0].float().numpy()
        return np.pad(rows, ((0, length - count), (0, 0)))

    return read


def _pretrained(name: str) -> tuple[Any, Any]:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        import transformers
    except ImportError:
        raise RollbookError(
            f"language is {shorten(name)}, and a pretrained encoder needs transformers: "
            "install rollbook with the extra `language`"
        ) from None
    folder = outside_input(Path(name))
    source = name if folder == Path(name) else str(folder)
    transformers.logging.disable_progress_bar()
    try:
        tokeniser = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        model = transformers.AutoModel.from_pretrained(
            source, trust_remote_code=False, use_safetensors=True
        ).eval()
    except (OSError, ValueError) as error:
        raise UsageError(
            f"language: cannot load {shorten(name)} as a text encoder with safetensors "
            f"weights ({str(error).splitlines()[0]}); name a model or a folder"
        ) from None
    return tokeniser, model
