2H
@4d1109bf78a883b5eef820ad1e0bd66615f508105368d6c6b1ce415ca4c1333elate

sh
-c
cat late