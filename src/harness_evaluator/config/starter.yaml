# Running this file again resumes the run. More repeats, tasks, harnesses or budget extend it.
name: harness-evaluator-first-run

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
    api_key_env: ANTHROPIC_API_KEY

# Ids or globs from `harness-evaluator tasks list`. One task shows that it works; a decision takes 30 or more.
tasks:
  - swe-bugfix-001

# Stop paying for an option once it is beaten, and end when one is left. `never` runs everything.
stop: when_settled
repeats: 1
budget_usd: 5
parallel_runs: 2
