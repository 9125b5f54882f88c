"""Counts how often each word occurs in text files.

bobbin run . --input books --output counts
"""

from collections.abc import Iterator

import bobbin


def words(line: str) -> Iterator[tuple[str, int]]:
    for word in line.split():
        yield word, 1


def word_count(job: bobbin.Job) -> None:
    job.input().read_lines().flat_map(words).sum().write_tsv(job.output())


if __name__ == "__main__":
    bobbin.main(word_count)
