"""Running a bundle's quantized model, `int8.onnx`, with ONNX Runtime. It needs neither torch nor transformers.

Windows are never batched. That avoids padding, and it keeps an answer from depending on what else was asked:
activations are scaled to 8 bits by the largest value in the call. training/int8/ writes the graph.
"""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any

import numpy as np

from spanflow.qa_model.cpu import thread_count
from spanflow.qa_model.data.tokenization.subword import SubwordTokenizer
from spanflow.qa_model.data.windows import Windows

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when onnxruntime is imported

_MAX_THREADS_PER_WINDOW = 4  # one window is too small to share among more
_PART_IS_PASSAGE = [False, False, False, True, False]  # for the five parts of a PairTemplate


class Int8Model:
    """A quantized transformer on the CPU. One window gets several threads; many windows get one thread each."""

    def __init__(self, graph: bytes, tokenizer: SubwordTokenizer) -> None:
        self.graph = graph
        self.tokenizer = tokenizer
        self.template = tokenizer.pair_template()
        self._multi_thread_session = self._new_session(threads=min(thread_count(), _MAX_THREADS_PER_WINDOW))

    @cached_property
    def _single_thread_session(self) -> Any:
        return self._new_session(threads=1)

    def describe(self) -> tuple[str, int]:
        """Return the device's name and the number of parameters."""
        metadata = self._multi_thread_session.get_modelmeta().custom_metadata_map
        return "cpu, int8", int(metadata["parameters"])

    def logits(self, windows: Windows) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each window's index and its logits, as `Scorer.logits` describes."""
        if len(windows) == 1:
            yield self._run_window(self._multi_thread_session, windows, index=0)
            return
        run_window = partial(self._run_window, self._single_thread_session, windows)
        with ThreadPoolExecutor(thread_count()) as pool:
            yield from pool.map(run_window, range(len(windows)))

    def _run_window(self, session: Any, windows: Windows, index: int) -> tuple[int, np.ndarray]:
        ids, type_ids, part_sizes = self.template.join(windows.batch(np.array([index])))
        is_passage = np.repeat(_PART_IS_PASSAGE, part_sizes[0])
        kept_logits, kept_positions = session.run(None, {"ids": ids, "types": type_ids, "passage": is_passage})
        # The graph may prune tokens on its way up the layers. A pruned token is never an answer.
        logits = np.full((len(ids), 2), -np.inf, np.float32)
        logits[kept_positions] = kept_logits[0]
        return index, np.concatenate([logits[:1], logits[is_passage]])

    def _new_session(self, threads: int) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.force_spinning_stop", "1")  # or an idle reader keeps a core busy
        return onnxruntime.InferenceSession(
            self.graph,
            options,
            providers=["CPUExecutionProvider"],
            disabled_optimizers=["SkipLayerNormFusion"],  # the fused operator is slower than the two that it replaces
        )
