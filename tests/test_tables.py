import pytest

from harken.engines.errors import HarkenError
from harken.offline.data.tables import read_table
from harken.realtime.text import label_key

CLEAN = [("a b.wav", ("dog_bark",), (1.5, 2.0)), ("c.wav", (), None)]


@pytest.mark.parametrize(
    "text",
    [
        "filename\tonset\toffset\tevent_label\na b.wav\t1.5\t2\tdog_bark\nc.wav\t\t\t\n",
        '\ufeff"Filename","Onset","Offset","Event Label"\r\n'
        '"a b.wav","1.5","2.0","Dog bark"\r\nc.wav\r\n',
        "My labels;;;\n\nLabel;File;Start (s);End (s)\n;;;\nDOG_BARK;a b.wav;1,5;2\n;c.wav;;\n\n",
        "a b.wav\t1.5\t2\tdog_bark\nc.wav\n",
        "0;a b.wav;1,5;2;dog_bark\n1;c.wav;;;\n",
        "file,start,duration,label\na b.wav,1.5,0.5,dog_bark\nfile,start,duration,label\nc.wav",
        ",filename,onset,offset,event_label\n0, a b.wav , 1.5, 2, dog_bark\n1,c.wav,NaN,NaN,NaN",
    ],
)
def test_however_it_was_saved(tmp_path, text):
    (tmp_path / "labels").write_bytes(text.encode())
    rows = read_table(tmp_path / "labels")
    assert [(row.file, tuple(map(label_key, row.labels)), row.span_s) for row in rows] == CLEAN


@pytest.mark.parametrize(
    ("row", "words"),
    [
        (b"a.wav,3,2,dog", "line 2: the offset 2 is before the onset 3"),
        (b"a.wav,-1,2,dog", "line 2: expected a time"),
        (b"a.wav,1,,dog", "line 2: expected a time"),
        (b"a.wav,1,5,2,5,dog", "line 2: more cells"),
        (b"Exported on Monday", "line 2: .* is not a row"),
        (b",1,2,dog", "line 2: the file name is missing"),
        (b"b\xfcro.wav,1,2,dog", "UTF-8"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, words):
    (tmp_path / "labels").write_bytes(b"filename,onset,offset,event_label\n" + row)
    with pytest.raises(HarkenError, match=words):
        read_table(tmp_path / "labels")


def test_audacitys_labels(tmp_path):
    (tmp_path / "hall.txt").write_text("1,500000\t2,000000\tDog, small\n\\\t100,0\t900,0\n")
    assert [row[:3] for row in read_table(tmp_path / "hall.txt")] == [
        ("hall", ("Dog, small",), (1.5, 2))
    ]


def test_dcases_own_files(data):
    strong, weak = (
        read_table(data / "dcase" / "2017-task4" / f"groundtruth_{kind}_label_testing_set.csv")
        for kind in ("strong", "weak")
    )
    assert len({row.labels for row in strong}) == len({row.labels for row in weak}) == 17
    assert all(row.span_s for row in strong) and not any(row.span_s for row in weak)
    assert read_table(data / "dcase" / "2018-task4" / "weak.tsv")[0].labels == (
        "Alarm_bell_ringing",
        "Speech",
    )
