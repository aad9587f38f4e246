# Synthetic users, made by sample_targets/build.py.
# Drafted by auditor.record. Check the guesses before you audit:
# - each `role`: static tables say who the user is, dynamic ones what they do. Remove tables that say neither.
# - `history`: the table whose last entries every query of a user reads again.
# Then name the static tables that must not be inferred under `sensitive`. If ids are hashed before they reach
# the model, replace that table's `size` with its `hash` and `prior`.
kind: trace
trace: events.parquet
values: rows
time: time
user: user
tables:
  age: {role: static, size: 6, row_bytes: 64}
  gender: {role: static, size: 2, row_bytes: 64}
  city: {role: static, size: 12, row_bytes: 64}
  candidate: {role: dynamic, size: 400, row_bytes: 64}
  purchases: {role: dynamic, size: 400, row_bytes: 64}
history: {table: purchases}
name: Recorded DLRM
sensitive: [age]
