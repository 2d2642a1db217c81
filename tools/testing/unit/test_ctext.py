# SPDX-License-Identifier: GPL-2.0
"""C source as tokens."""

from hypothesis import given
from hypothesis import strategies as st

from plugsched.edit import ctext

WORDS = [
    "a",
    "b_1",
    "0x1f",
    "(",
    ")",
    "{",
    ";",
    "->",
    "<<=",
    "&&",
    "/",
    "*",
    '"/* \\" //"',
    "'\\''",
]
BLANKS = [" ", "\t", "\n", " /* one */ ", " /* it's\n * two */ ", ' // "three\n', " \\\n"]
words = st.lists(st.sampled_from(WORDS), max_size=30)


def spelt(data, found):
    return "".join(word + data.draw(st.sampled_from(BLANKS)) for word in found)


@given(words, st.data())
def test_tokens_are_found_on_their_lines(found, data):
    text = spelt(data, found)
    tokens = ctext.tokens(text)
    assert list(ctext.words(tokens)) == found
    assert all(token.text in text.split("\n")[token.line - 1] for token in tokens)


@given(words, words, st.data())
def test_only_other_tokens_are_a_change(old, new, data):
    before, same, after = (ctext.tokens(spelt(data, found)) for found in (old, old, new))
    assert ctext.changes(before, same) == []
    assert bool(ctext.changes(before, after)) == (old != new)


@given(st.text("#/*\\\"'\n ifdea", max_size=40))
def test_any_text_gives_tokens_in_order(text):
    lines = [token.line for token in ctext.tokens(text)]
    assert lines == sorted(lines) and all(1 <= line <= text.count("\n") + 1 for line in lines)


def test_directives():
    tokens = ctext.tokens("a\n#ifdef X\n # define M \\\n 1\nb\n#endif\nc")
    seen = {t.text: (t.line, t.directive, t.macro, t.region) for t in tokens}
    assert [seen[word] for word in "aX1bc"] == [
        (1, "", "", 0),
        (2, "ifdef", "", 1),
        (4, "define", "M", 1),
        (5, "", "", 1),
        (7, "", "", 2),
    ]
