import pytest

from needlekit.directions import in_words


@pytest.mark.parametrize(
    ("offset_ras", "words"),
    [
        ([-4.2, 1.6, 0.4], "4 mm left and 2 mm anterior"),
        ([1, -2, -3], "1 mm right, 2 mm posterior and 3 mm inferior"),
        ([0, -0.3, 25], "25 mm superior"),
        ([0.4, -0.4, 0], "less than 1 mm"),
    ],
)
def test_an_offset_is_said_with_its_sides(offset_ras, words):
    assert in_words(offset_ras) == words
