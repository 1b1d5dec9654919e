"""Several readers as one. It takes the mean of their chances for each start and end, on the first one's tokens."""

from collections.abc import Iterator, Sequence

import numpy as np

from spanflow.qa_model.aligning import by_question, laid_over, whole
from spanflow.qa_model.findings import Page
from spanflow.qa_model.reader import Reader
from spanflow.qa_model.reading import Reading


class Ensemble(Reader):
    def __init__(
        self, members: list[Reader], reading: Reading, seen: np.ndarray | None = None, unknown_data: Sequence[str] = ()
    ) -> None:
        super().__init__(members[0].model, reading, seen, unknown_data)
        self.members = members

    def describe(self) -> tuple[str, int]:
        devices, parameters = zip(*(member.describe() for member in self.members))
        return " and ".join(dict.fromkeys(devices)), sum(parameters)

    def pages(self, questions: Sequence[str], passages: Sequence[str]) -> Iterator[tuple[int, Page]]:
        read = (by_question(member.pages(questions, passages), len(questions)) for member in self.members)
        for at, (leading, *others) in enumerate(zip(*read)):
            if leading:
                starts, ends, logits = whole(leading)
                each = np.stack([logits, *(laid_over(pages, starts, ends).logits for pages in others)])
                # The totals go back in, since they are what ranks one passage against another.
                totals = np.logaddexp.reduce(each, axis=1, keepdims=True)
                yield at, Page(starts, ends, np.logaddexp.reduce(each - totals) + totals.mean(axis=0))
