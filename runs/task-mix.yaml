name: task-mix
description: 5 harnesses, 2 models, 20 tasks and 3 repeats.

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

judge:
  name: claude-sonnet-5
  provider: anthropic
  api_key_env: ANTHROPIC_API_KEY

tasks:
  - "swe-*"
  - open-design-001
  - open-design-002
  - open-design-003
  - open-design-004
repeats: 3
budget_usd: 500
cell_budget_usd: 5
parallel_runs: 4
