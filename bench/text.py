"""Texts of mixed lengths through examples/text: padded, in buckets and packed."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import BertWordPieceTokenizer

from bench.model import Array, BenchError
from bench.records import Figure
from bench.settings import Settings
from bench.timing import Contender, Timing, on_cores, python_contender

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/text"
TEXTS = 4096
BATCH = 32
LONGEST = 64
BUCKETS = (8, 12, 16, 24, 32, 48, LONGEST)


def _made_up_texts() -> list[str]:
    """Their lengths are like Banking77's: 13 tokens at the median, with a long tail."""
    random = np.random.default_rng(0)
    words = [word for word in (EXAMPLE / "vocab.txt").read_text().split() if word.isalpha()]
    counts = np.clip(random.lognormal(np.log(11.5), 0.5, TEXTS), 1, LONGEST - 2).astype(int)
    return [" ".join(random.choice(words, count)) for count in counts]


def _mixed(parts: list[tuple[float, Contender]]) -> Contender:
    """The time of a batch, where each part takes its share of the texts."""

    def time_calls(seconds: float) -> Timing:
        mean = sum(share * contender(seconds).p50_us for share, contender in parts)
        return Timing(mean, mean)

    return time_calls


def text_suite(settings: Settings) -> Iterator[Figure]:
    texts = _made_up_texts()
    library = BertWordPieceTokenizer(str(EXAMPLE / "vocab.txt"))
    library.enable_padding(length=LONGEST)
    ids = np.array([each.ids for each in library.encode_batch(texts)])
    mask = (ids != 0).astype(np.int64)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(EXAMPLE / "full.onnx", options)
    feed = {"input_ids": ids[:BATCH], "attention_mask": mask[:BATCH]}
    logits = settings.tael.scores(EXAMPLE / "full.onnx", feed)
    if np.abs(logits - session.run(None, feed)[0]).max() > 1e-4:
        raise BenchError("the logits of full.onnx differ from ONNX Runtime's")

    with tempfile.TemporaryDirectory() as name, on_cores(1):

        def ours(model: Path, **inputs: Array) -> Contender:
            folder = Path(tempfile.mkdtemp(dir=name))
            for key, values in inputs.items():
                np.save(folder / key, values)
            files = {key: folder / f"{key}.npy" for key in inputs}
            return settings.tael.contender(model, files, BATCH)

        # Tael always skips what is masked, so to compute the padding it is told that all is real.
        def padded(width: int) -> Contender:
            part = ids[:, :width]
            return ours(EXAMPLE / "full.onnx", input_ids=part, attention_mask=np.ones_like(part))

        def peer(width: int) -> Contender:
            part = {key: values[:, :width].copy() for key, values in feed.items()}
            return python_contender(lambda each: session.run(None, each), [part])

        shares = np.bincount(np.searchsorted(BUCKETS, mask.sum(1)), minlength=len(BUCKETS)) / TEXTS
        buckets = list(zip(shares.tolist(), BUCKETS, strict=True))
        times = settings.schedule.race(
            {
                "Packed": ours(EXAMPLE / "full.onnx", input_ids=ids, attention_mask=mask),
                "Packed, from raw text": ours(EXAMPLE / "full.json", text=np.array(texts)),
                f"Padded to {LONGEST}": padded(LONGEST),
                "In buckets": _mixed([(share, padded(width)) for share, width in buckets]),
                f"ONNX Runtime, padded to {LONGEST}": peer(LONGEST),
                "ONNX Runtime, in buckets": _mixed([(s, peer(width)) for s, width in buckets]),
            }
        )
    for way, timing in times.items():
        ratio = timing.p50_us / times["Packed"].p50_us
        yield Figure("text", way, timing.p50_us / BATCH, " µs", f"{ratio:.2f}x the packed time")
