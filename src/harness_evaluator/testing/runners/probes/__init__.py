"""Code that is written into the grading box and loaded by the test runner. The host never imports it.

The Python files run under the task's own interpreter, which may be as old as 3.6.
"""
