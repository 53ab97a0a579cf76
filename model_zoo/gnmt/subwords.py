"""One SentencePiece BPE model for both languages."""

import io
from collections.abc import Iterator, Sequence

import numpy as np
import sentencepiece

PAD, UNKNOWN, START, END = range(4)
_MOST_SENTENCES = 200_000  # The trainer holds them all, at about 700 bytes each.


def train(sentences: Iterator[str], size: int) -> bytes:
    """A model of at most `size` pieces, from a sample of the sentences."""
    if not 8 <= size < 2**16:
        raise ValueError(f"data.subwords must be from 8 to 65535, not {size}.")
    model = io.BytesIO()
    sentencepiece.set_random_generator_seed(1)
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=sentences,
            model_writer=model,
            model_type="bpe",
            vocab_size=size,
            hard_vocab_limit=False,
            character_coverage=0.9999,
            input_sentence_size=_MOST_SENTENCES,
            pad_id=PAD,
            unk_id=UNKNOWN,
            bos_id=START,
            eos_id=END,
            minloglevel=2,
        )
    except RuntimeError as error:
        raise ValueError(f"Could not learn {size} subwords: {error}") from None
    return model.getvalue()


class Subwords:
    def __init__(self, model: bytes) -> None:
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=model)
        self.size: int = self._processor.get_piece_size()

    def encode(self, sentences: Sequence[str]) -> list[list[int]]:
        return self._processor.encode(list(sentences), add_eos=True)

    def decode(self, ids: np.ndarray) -> list[str]:
        return self._processor.decode(ids.tolist())


def padded(rows: Sequence[Sequence[int]], width: int | None = None) -> np.ndarray:
    array = np.full((len(rows), width or max(map(len, rows))), PAD, np.int32)
    for index, row in enumerate(rows):
        array[index, : len(row)] = row
    return array
