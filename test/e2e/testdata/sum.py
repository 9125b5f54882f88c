#!/usr/bin/env python3
"""A reducer as Hadoop's tutorials write one. It needs python3 in the system's folders."""

import itertools
import os
import sys

assert os.environ["mapreduce_task_ismap"] == "false"  # noqa: SIM112 (Hadoop spells it so)
pairs = (line.rstrip("\n").split("\t", 1) for line in sys.stdin)
for word, group in itertools.groupby(pairs, key=lambda pair: pair[0]):
    print(word, sum(int(count) for _, count in group), sep="\t")
    sys.stderr.write("reporter:counter:words,distinct,1\n")
