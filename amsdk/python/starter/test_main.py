from main import word_count

from bobbin import testing


def test_counts_words() -> None:
    assert testing.run(word_count, input="to be or not to be").output == "be\t2\nnot\t1\nor\t1\nto\t2\n"
