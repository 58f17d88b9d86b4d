"""The program that is a container's first process.

The host sends these modules' source to each container, so they import only each other, the standard library
and the few modules of `sandbox` that are sent with them.
"""
