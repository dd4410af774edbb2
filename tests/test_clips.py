import stat

import numpy as np
import soundfile

from harken.offline.recordings import labelled
from tests.support import RATE, free_endpoint, pcm


def record(start, folder, audio, *options):
    listener = start(
        "listen", "Hall 1=-", "--clips", folder, *options, "--publish", free_endpoint()
    )
    listener.feed(audio)
    assert listener.finish()[0] == 0
    return listener.all(type="offset")


def test_a_clip_is_the_audio_round_its_event_and_is_private(start, tmp_path, speech, music, model):
    audio = np.r_[speech, speech[:RATE], np.tile(music, 8)]
    spoken, played = record(start, tmp_path / "clips", audio, "--only", "speech,music")
    (file,) = (tmp_path / "clips" / "speech").iterdir()
    first, last = round((spoken["onset_s"] - 1) * RATE), round((spoken["offset_s"] + 1) * RATE)
    assert soundfile.read(file, dtype="int16")[0].tobytes() == pcm(audio[first:last])
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file, file.parent)] == [0o600, 0o700]
    (long,) = (tmp_path / "clips" / "music").iterdir()
    assert played["id"] in long.name and soundfile.info(long).duration == 20
    found = {path: list(truth) for path, truth in labelled(tmp_path / "clips", model.info.labels)}
    assert found == {file: ["speech"], long: ["music"]}


def test_the_cap_deletes_the_oldest_clips_and_nothing_else(start, tmp_path, speech):
    folder = tmp_path / "clips" / "speech"
    folder.mkdir(parents=True)
    (folder / "mine.wav").write_bytes(bytes(2_000_000))
    (folder / "20200101T000000Z_hall_0123456789abcdef.wav").write_bytes(bytes(900_000))
    events = record(start, folder.parent, np.tile(speech, 20), "--clips-mb", 1)
    sizes = {file.name: file.stat().st_size for file in folder.iterdir()}
    assert sizes.pop("mine.wav") == 2_000_000
    assert 800_000 < sum(sizes.values()) <= 1_000_000
    assert [any(events[i]["id"] in name for name in sizes) for i in (0, -1)] == [False, True]
