"""Running `int8.onnx`, which needs neither torch nor transformers.

Each window runs alone. So nothing is padded, and no answer depends on what else was asked: activations are scaled to
8 bits by the largest in the call.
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
_MAX_THREADS_FOR_ONE = 4  # a window is too small to share among more


class Int8Model:
    def __init__(self, graph: bytes, tokenizer: SubwordTokenizer) -> None:
        self.graph, self.tokenizer, self.template = graph, tokenizer, tokenizer.pair_template()
        self._for_one = self._session(min(thread_count(), _MAX_THREADS_FOR_ONE))

    @cached_property
    def _for_many(self) -> Any:
        return self._session(1)

    def describe(self) -> tuple[str, int]:
        return "cpu, int8", int(self._for_one.get_modelmeta().custom_metadata_map["parameters"])

    def logits(self, windows: Windows) -> Iterator[tuple[int, np.ndarray]]:
        if len(windows) == 1:
            yield self._run(self._for_one, windows, 0)
            return
        with ThreadPoolExecutor(thread_count()) as pool:
            yield from pool.map(partial(self._run, self._for_many, windows), range(len(windows)))

    def _run(self, session: Any, windows: Windows, row: int) -> tuple[int, np.ndarray]:
        ids, types, sizes = self.template.join(windows.batch(np.array([row])))
        passage = np.repeat([False, False, False, True, False], sizes[0])
        found, read = session.run(None, {"ids": ids, "types": types, "passage": passage})
        logits = np.full((len(ids), 2), -np.inf, np.float32)  # a token that was skimmed over is never an answer
        logits[read] = found[0]
        return row, np.concatenate([logits[:1], logits[passage]])

    def _session(self, threads: int) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.force_spinning_stop", "1")  # an idle reader takes no core
        slower = ["SkipLayerNormFusion"]  # than the two operators that it joins
        return onnxruntime.InferenceSession(self.graph, options, ["CPUExecutionProvider"], disabled_optimizers=slower)
