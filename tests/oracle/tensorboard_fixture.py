"""Write the events of tests/worker/tfevents_test.c with TensorBoard's own schema and writer."""

import math
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

FIXTURE = Path(__file__).resolve().parents[1] / "fixtures/tensorboard/events"
DATE_S = 1700000000.25


def summary_event(step: int, *values: Summary.Value) -> Event:
    return Event(wall_time=DATE_S + step, step=step, summary=Summary(value=values))


def main() -> None:
    image = Summary.Image(height=3, width=200, colorspace=3, encoded_image_string=bytes(range(200)))
    events = [
        Event(wall_time=DATE_S, file_version="brain.Event:2"),
        Event(wall_time=DATE_S, session_log=SessionLog(status=SessionLog.START)),
        summary_event(
            1,
            Summary.Value(tag="loss", simple_value=0.1),
            Summary.Value(tag="lr", simple_value=0),
        ),
        summary_event(128, Summary.Value(tag="validation/P@1", simple_value=math.nan)),
        summary_event(10**12, Summary.Value(tag="pictures/samples", image=image)),
    ]

    FIXTURE.parent.mkdir(exist_ok=True)
    with FIXTURE.open("wb") as file:
        for event in events:
            RecordWriter(file).write(event.SerializeToString())


if __name__ == "__main__":
    main()
