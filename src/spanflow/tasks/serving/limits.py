"""What the server takes on, and how it refuses the rest."""

from spanflow.qa_model.errors import SpanflowError

# And as many characters, once a compressed body is unpacked. Tokenizing one passage of this length stalls every
# thread for about a fifth of a second, which cannot be divided into turns.
BODY_BYTES = 2_500_000
RECORDS = 1_000
PASSAGES = 10_000  # in all of a request's records
UPLOAD_SECONDS = 30
SMALL_BODY_BYTES = 20_000  # any other request is large
SMALL_REQUESTS = 128  # that are waiting or being answered
LARGE_REQUESTS = 16
DRAIN_SECONDS = 5  # how long the requests in hand get once the server is told to stop


class Refusal(SpanflowError):
    """A request that is not answered, with its HTTP status. Any other SpanflowError is a 400."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def require_at_most(most: int, count: int, unit: str) -> None:
    if count > most:
        raise Refusal(
            413, f"The request is over the limit of {most:,} {unit}. Split it, or use `spanflow predict` on a file."
        )
