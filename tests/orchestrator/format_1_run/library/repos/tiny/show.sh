#!/bin/sh
cat answer.txt
