name: final-state
harnesses: [{name: oracle, adapter: oracle}, {name: noop, adapter: noop}]
models: [{name: claude-sonnet-5, provider: scripted}]
tasks: [greet]
task_library_path: library
repeats: 1
sandbox: docker
results_db: results.db
