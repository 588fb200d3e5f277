"""Pipe numbers, or one column of a table, from stdin to a session.

Writes index,value,next,lower,upper,score to stdout and drift events to stderr, and exits once every
sample is stored. The token, if the server needs one, is read from PHASEWATCH_TOKEN.
"""

import argparse
import codecs
import io
import logging
import os
import signal
import sys
from collections.abc import Iterator
from itertools import count

from phasewatch_client.blocking import Client, Stream
from phasewatch_client.column import Column
from phasewatch_client.endpoint import DEFAULT_URL
from phasewatch_client.errors import PhasewatchError
from phasewatch_client.frames import COLUMNS, Json, Predictions

READ_BYTES = 2**16


def main() -> int:
    arguments = _parser().parse_args()
    logging.basicConfig(format="%(message)s")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _pipe(arguments)
    except ValueError as mistake:
        _say(f"error: {mistake}")
        return 2
    except PhasewatchError as failure:
        hint = "; set PHASEWATCH_TOKEN" if failure.code == "unauthorized" else ""
        _say(f"error: {failure}{hint}")
        return 1
    except OSError as failure:
        if not isinstance(failure, BrokenPipeError):
            _say(f"error: {failure}")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or the flush at exit fails again, aloud
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m phasewatch_client", description=__doc__)
    parser.add_argument("session", help="the session's id; it is created if new")
    parser.add_argument("--url", default=DEFAULT_URL, help="the server (default: %(default)s)")
    parser.add_argument("--model", help="the kind of model of a new session")
    parser.add_argument("--column", help="a name, or a number from 1")
    parser.add_argument(
        "--missing", action="append", default=[], help="a marker such as -200; may be repeated"
    )
    parser.add_argument("--decimal-comma", action="store_true", help="read 11,76 as 11.76")
    return parser


def _pipe(arguments: argparse.Namespace) -> None:
    column = Column(arguments.column, arguments.missing, arguments.decimal_comma, _say)
    with (
        Client(arguments.url, token=os.environ.get("PHASEWATCH_TOKEN")) as client,
        client.stream(
            arguments.session, model=arguments.model, on_predictions=_print, on_drift=_announce
        ) as stream,
    ):
        print("index,value", *COLUMNS, sep=",", flush=True)
        start = stream.index
        try:
            for lines in _batches():
                _send(stream, (sample for line in lines for sample in column.read(line)))
            column.finish()
        except ValueError as mistake:
            stream.flush()
            taken = f"; the {stream.index - start} sample(s) before it are stored"
            raise ValueError(f"{mistake}{taken if stream.index > start else ''}") from None


def _batches() -> Iterator[list[str]]:
    """Yield the whole lines of each read: one from a live source, thousands from a file."""
    decoder = io.IncrementalNewlineDecoder(
        codecs.getincrementaldecoder("utf-8-sig")(errors="replace"), translate=True
    )
    rest = ""
    while chunk := os.read(0, READ_BYTES):
        *lines, rest = (rest + decoder.decode(chunk)).split("\n")
        if b"\0" in chunk or len(rest) > READ_BYTES:
            raise ValueError("the input is not lines of UTF-8 text")
        yield lines
    yield (rest + decoder.decode(b"", final=True)).split("\n")


def _send(stream: Stream, samples: Iterator[float]) -> None:
    """Send the samples before a bad line too, so that what is taken never depends on timing."""
    batch: list[float] = []
    try:
        batch.extend(samples)
    finally:
        stream.send(batch)


def _print(predictions: Predictions) -> None:
    rows = map("{},{},{},{},{},{}\n".format, count(predictions.index), *predictions.columns[:5])
    print("".join(rows).replace("nan", ""), end="", flush=True)


def _announce(event: Json) -> None:
    _say(f"drift: {event['kind']} at sample {event['index']}, from about {event['onset']}")


def _say(message: str) -> None:
    print(message, file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
