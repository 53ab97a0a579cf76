"""GNMT on WMT16 English to German, or on any parallel text."""

import functools
import importlib.util
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import sacrebleu
import tensorflow as tf

from model_zoo.gnmt import parallel_text, subwords
from model_zoo.gnmt.batches import EncodedPairs, of_like_length
from model_zoo.gnmt.beam_search import beam_search
from model_zoo.gnmt.model import Gnmt
from model_zoo.workload import TrainingData, Workload

_SUBWORDS = "subwords.model"


class Translation(Workload):
    metric = "bleu"
    has_validation = True
    drops_remainder = True
    model_defaults = {
        "units": 1024,
        "layers": 4,
        "dropout": 0.2,
        "label_smoothing": 0.1,
        "embedding_scale": 0.1,
    }
    data_defaults = {
        "source": "en",
        "target": "de",
        "train": "train",
        "validation": "newstest2013",
        "test": "newstest2014",
        "subwords": 32_000,
        "max_length": 50,
        "bucket_width": 10,
        "beam_width": 5,
        "length_penalty": 0.6,
        "coverage_penalty": 0.1,
    }

    def make_assets(self) -> dict[str, bytes]:
        for split in ("test", "validation", "train"):  # So that a bad file fails now, and by name.
            for _ in self._pairs(split):
                pass
        sentences = itertools.chain.from_iterable(self._pairs("train"))
        return {_SUBWORDS: subwords.train(sentences, self.data_settings["subwords"])}

    @functools.cached_property
    def subwords(self) -> subwords.Subwords:
        return subwords.Subwords(self.assets[_SUBWORDS])

    def build_model(self) -> Any:
        return Gnmt(self.subwords.size, **self.model_settings)

    def compile_arguments(self) -> dict[str, Any]:
        return {}

    def training_data(self) -> TrainingData:
        settings = self.data_settings
        pairs = EncodedPairs(self._pairs("train"), self.subwords, settings["max_length"])

        def epoch(index: int, first_step: int) -> Any:
            seed = [self.seed, index]
            return pairs.epoch(self.batch_size, settings["bucket_width"], seed, first_step)

        return TrainingData(epoch, None, len(pairs), len(pairs) // self.batch_size)

    def score(self, model: Any, split: str) -> float:
        return self._bleu(self.traced(model), split)

    def score_export(self, export: Any, split: str) -> float:
        return self._bleu(export.serve, split)

    def serving_function(self, model: Any) -> tuple[Callable[..., dict[str, Any]], list[Any]]:
        """On raw sentences if `tensorflow-text` is installed, and otherwise on subword ids."""
        names = ("beam_width", "length_penalty", "coverage_penalty")
        settings, tokenizer = [self.data_settings[name] for name in names], self._tokenizer

        def on_ids(ids: Any) -> dict[str, Any]:
            return {"ids": beam_search(model, ids, *settings)}

        def on_sentences(sentences: Any) -> dict[str, Any]:
            ids = on_ids(tokenizer.tokenize(sentences).to_tensor(subwords.PAD))["ids"]
            return {"translations": tokenizer.detokenize(ids)}

        if tokenizer is None:
            return on_ids, [tf.TensorSpec([None, None], tf.int32, "ids")]
        return on_sentences, [tf.TensorSpec([None], tf.string, "sentences")]

    def resources(self) -> list[Any]:
        return [] if self._tokenizer is None else [self._tokenizer]

    def load_export(self, path: str) -> Any:
        _ = self._tokenizer  # Its import registers the operations that the export may use.
        return super().load_export(path)

    def translate(self, serve: Any, sentences: Sequence[str]) -> list[str]:
        """Translates with either kind of serving function, sentences of like length together."""
        encoded = self.subwords.encode(sentences)
        translations = [""] * len(sentences)
        for rows in of_like_length(encoded):
            if serve.input_signature[0].dtype == tf.string:
                found = serve(tf.constant([sentences[row] for row in rows]))["translations"]
                texts = [text.decode() for text in found.numpy()]
            else:
                found = serve(subwords.padded([encoded[row] for row in rows]))["ids"]
                texts = self.subwords.decode(found.numpy())
            for row, text in zip(rows, texts, strict=True):
                translations[row] = text
        return translations

    @functools.cached_property
    def _tokenizer(self) -> Any:
        if importlib.util.find_spec("tensorflow_text") is None:
            return None
        import tensorflow_text

        return tensorflow_text.SentencepieceTokenizer(self.assets[_SUBWORDS], add_eos=True)

    def _pairs(self, split: str) -> Iterator[parallel_text.Pair]:
        languages = self.data_settings["source"], self.data_settings["target"]
        if self.data_dir is None:
            return parallel_text.from_catalog(split, *languages)
        return parallel_text.from_files(self.data_dir, self.data_settings[split], *languages)

    def _bleu(self, serve: Any, split: str) -> float:
        sources, references = zip(*self._pairs(split), strict=True)
        found = self.translate(serve, sources)
        return sacrebleu.corpus_bleu(found, [references], lowercase=True, tokenize="intl").score


WORKLOAD = Translation
