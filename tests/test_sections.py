import pytest

from phasewatch.sections import Section, pack, unpack

MAGIC = b"PWTESTED"
SAVED = pack(MAGIC, 2, {"a/b": Section(3, b"abc"), "empty": Section(1, b"")})


def test_sections_come_back_with_their_versions():
    assert unpack(MAGIC, 2, SAVED) == {"a/b": (3, b"abc"), "empty": (1, b"")}


def test_any_changed_or_lost_byte_is_noticed():
    for at in range(len(SAVED)):
        for damaged in (SAVED[:at], SAVED[:at] + bytes([SAVED[at] ^ 1]) + SAVED[at + 1 :]):
            with pytest.raises(ValueError, match=r"format|checksum"):
                unpack(MAGIC, 2, damaged)
