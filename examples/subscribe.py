"""Print the events of a running `harken listen`. It needs pyzmq alone."""

import json
import sys

import zmq

socket = zmq.Context().socket(zmq.SUB)
socket.subscribe(b"event/")  # or one class: b"event/dog_bark/"
socket.connect(sys.argv[1] if len(sys.argv) > 1 else "tcp://127.0.0.1:5570")
while True:
    event = json.loads(socket.recv_multipart()[1])
    if event["type"] == "onset":
        print(f"{event['label']} began in {event['source']} at {event['time']}", flush=True)
    else:
        print(
            f"{event['label']} ended after {event['offset_s'] - event['onset_s']:.1f} s", flush=True
        )
