tasks:
  - id: fix
    name: Fix
    track: swe
    repo_url: repos/tiny
    task_prompt: "Make VALUE two: it's \"naïve\" at one."
    env: {MODE: strict}
    test_command: sh check.sh
    test_report: report.xml
    test_patch: &tests |
      diff --git a/check.sh b/check.sh
      new file mode 100644
      --- /dev/null
      +++ b/check.sh
      @@ -0,0 +1,3 @@
      +grep -q 'VALUE = 2' answer.txt || failure='<failure/>'
      +echo "<testsuite><testcase name='value'>$failure</testcase></testsuite>" > report.xml
      +test -z "$failure"
    solution_patch: &solution |
      diff --git a/answer.txt b/answer.txt
      --- a/answer.txt
      +++ b/answer.txt
      @@ -1 +1 @@
      -VALUE = 1
      +VALUE = 2
  - id: reviewed
    name: Reviewed
    track: multi_phase
    repo_url: repos/tiny
    task_prompt: Make VALUE two.
    timeout_seconds: 120
    phases:
      - {name: write, task_prompt: Make VALUE two.}
      - {name: review, task_prompt: Review it., model_role: review, input: diff, timeout_seconds: 90}
    test_command: sh check.sh
    test_report: report.xml
    test_patch: *tests
    solution_patch: *solution
  - id: design
    name: Design
    track: open_ended
    repo_url: repos/tiny
    task_prompt: Choose a better VALUE.
    expected_files: [answer.txt]
    rubric:
      - {name: taste, description: It is a good value., weight: 2}
    solution_patch: *solution
  - id: greet
    name: Greet
    track: swe
    task_prompt: Write hello to /etc/greeting.
    final_state:
      tests: state/tests
      solution: state/solution
      build: state/environment
      tests_env: {WORD: hello}
      memory_mb: 512
