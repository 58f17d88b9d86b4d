# Running this file again resumes the run. More repeats, tasks, harnesses or budget extend it.
name: $name

# `harness-evaluator adapters` lists the rest. Each is installed on first use.
harnesses:
  - name: claude-code
    adapter: claude-code
  - name: opencode
    adapter: opencode

# To try the file at no cost, write `provider: scripted`, and give the run another name.
models:
  - name: claude-sonnet-5
    provider: anthropic

task_library_path: $library
tasks: ["*"]
sample: {size: 30, seed: 0}

# Stop paying for an option once it is beaten, and end when one is left. `never` runs everything.
stop: when_settled
repeats: 1
budget_usd: 50
parallel_runs: 2
