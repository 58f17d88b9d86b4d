#!/bin/sh
grep -c "$WORD" /etc/greeting > /logs/verifier/reward.txt
