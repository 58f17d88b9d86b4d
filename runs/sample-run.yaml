name: broad-first-pass
description: Five harnesses and two models on every bundled task with hidden tests, once. Raise repeats to extend it.

harnesses:
  - {name: claude-code, adapter: claude-code}
  - {name: codex, adapter: codex}
  - {name: opencode, adapter: opencode}
  - {name: pi, adapter: pi}
  - {name: omp, adapter: omp}

# Claude Code on the OpenAI model and Codex on the Anthropic one are skipped, unless a model is given
# a translating endpoint. See docs/endpoints.md.
models:
  - name: claude-sonnet-5
    provider: anthropic
    api_key_env: ANTHROPIC_API_KEY
  - name: gpt-5.5
    provider: openai
    api_key_env: OPENAI_API_KEY

tasks: ["swe-*"]
repeats: 1
budget_usd: 100
cell_budget_usd: 5
parallel_runs: 4
