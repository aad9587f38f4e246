# Synthetic data.
kind: trace
name: Stored trace
context: {purpose: An example, people: Nobody, special_categories: [region], release: v1}
trace: ../v1/events.csv
values: raw
user: user
time: time
sensitive: [region]
tables:
  region: {role: static}
  item: {role: dynamic, row_bytes: 64, protection: oram, pad_to: 6, hash: {scheme: shift, size: 101, key: 7}}
history: {table: item, length: 5}
