"""Text as vectors, from a pretrained sentence encoder. It needs the `text` extra."""

from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from recsys.arrays import Floats, whole
from recsys.errors import InputError


@cache
def encoder(name: str, device: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        raise InputError(
            "embeddings.text_encoder needs the text extra. In the checkout: pip install '.[text]'"
        ) from None
    try:
        return SentenceTransformer(name, device="cpu" if device == "cpu" else None)
    except (OSError, ValueError) as error:
        raise InputError(f'embeddings.text_encoder: cannot load "{name}": {str(error).splitlines()[0]}') from None


def encode(name: str, device: str, texts: pa.Array | pa.ChunkedArray) -> Floats:
    """Unit vectors, and zeros for no text. Shape (texts, the encoder's dimensions)."""
    encoded = whole(texts).dictionary_encode()
    vectors = encoder(name, device).encode(
        [*encoded.dictionary.to_pylist(), ""], normalize_embeddings=True, show_progress_bar=False
    )
    vectors[-1] = 0
    return vectors.astype(np.float32)[encoded.indices.fill_null(-1).to_numpy()]
