name: tracks
harnesses: [{name: oracle, adapter: oracle}, {name: noop, adapter: noop}]
models: [{name: claude-sonnet-5, provider: scripted}]
tasks: [fix, reviewed, design, sums]
task_library_path: library
judge_loop: {max_turns_per_round: 9}
repeats: 1
sandbox: bubblewrap
results_db: results.db
