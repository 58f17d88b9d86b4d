#!/bin/sh
echo hello > /etc/greeting
