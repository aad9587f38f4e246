# Synthetic data.
kind: trace
name: Stored trace
trace: events.csv
values: raw
user: user
time: time
sensitive: [region]
tables:
  region: {role: static}
  item: {role: dynamic, row_bytes: 64, hash: {scheme: shift, size: 101, key: 7}}
history: {table: item, length: 5}
