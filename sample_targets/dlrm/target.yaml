# Synthetic users, made by sample_targets/build.py.
# Drafted by auditor.record. Check the guesses before you audit:
# - each `role`: static tables say who the user is, dynamic ones what they do.
# - `history`: the table whose last entries every query of a user reads again.
# Then name what must not be inferred under `sensitive`.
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
