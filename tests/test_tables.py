import pytest

from harken.engines.errors import HarkenError
from harken.offline.data.tables import read_table

CLEAN = [("a b.wav", ("dog_bark",), (1.5, 2.0)), ("c.wav", (), None)]


@pytest.mark.parametrize(
    "text",
    [
        "filename\tonset\toffset\tevent_label\na b.wav\t1.5\t2\tdog_bark\nc.wav\t\t\t\n",
        '\ufeff"Filename","Onset","Offset","Event Label"\r\n'
        '"a b.wav","1.5","2.0","Dog bark"\r\nc.wav\r\n',
        "My labels;;;\n\nLabel;File;Start (s);End (s)\n;;;\nDOG_BARK;a b.wav;1,5;2\n;c.wav;;\n\n",
        ",filename,onset,offset,event_label\n0, a b.wav , 1.5, 2, dog_bark\n1,c.wav,NaN,NaN,NaN",
    ],
)
def test_however_it_was_saved(tmp_path, text):
    (tmp_path / "labels").write_bytes(text.encode())
    assert [row[:3] for row in read_table(tmp_path / "labels")] == CLEAN


@pytest.mark.parametrize(
    ("row", "words"),
    [
        (b"a.wav,3,2,dog", "line 2: the offset 2 is before the onset 3"),
        (b"a.wav,-1,2,dog", "line 2: expected a time"),
        (b"a.wav,1,,dog", "line 2: expected a time"),
        (b"a.wav,1,5,2,5,dog", "line 2: more cells"),
        (b",1,2,dog", "line 2: the file name is missing"),
        (b"b\xfcro.wav,1,2,dog", "UTF-8"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, words):
    (tmp_path / "labels").write_bytes(b"filename,onset,offset,event_label\n" + row)
    with pytest.raises(HarkenError, match=words):
        read_table(tmp_path / "labels")
