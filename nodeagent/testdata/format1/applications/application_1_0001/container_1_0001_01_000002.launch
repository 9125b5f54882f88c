

sh
-c
sleep 2; exit 3