# Synthetic data, made by sample_targets/build.py.
kind: trace
name: Shop recommender
context:
  purpose: Recommends products on a shop's pages
  people: The shop's customers (synthetic)
  special_categories: [expecting]
  observer: The cloud provider that hosts the embedding tables
trace: events.parquet
values: raw
time: time
user: user
profiles: {file: profiles.csv}
sensitive: [age_band, gender, expecting]  # the model has no table for `expecting`
tables:
  age_band: {role: static}
  gender: {role: static}
  region: {role: static}
  membership: {role: static}
  item:
    role: dynamic
    row_bytes: 256
    hash: {scheme: siphash, size: 8192, key: [1618033988, 2718281828]}  # for a real key, use key_env
  brand:
    role: dynamic
    row_bytes: 64
    hash: {scheme: shift, size: 251, key: 97}
history: {table: item, when: {action: buy}, length: 50}
