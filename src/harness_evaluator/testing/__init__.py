"""Running a task's tests on a change, where the agent cannot reach them, and scoring what they report."""
