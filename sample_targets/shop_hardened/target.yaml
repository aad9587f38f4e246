# Synthetic data, made by sample_targets/build.py.
kind: trace
name: Shop recommender, hardened
trace: ../shop/events.parquet
values: raw
time: time
user: user
profiles: {file: ../shop/profiles.csv}
sensitive: [age_band, gender, expecting]  # the model has no table for `expecting`
tables:
  age_band: {role: static, protection: linear_scan}
  gender: {role: static, protection: linear_scan}
  region: {role: static, protection: linear_scan}
  membership: {role: static, protection: linear_scan}
  item:
    role: dynamic
    row_bytes: 256
    hash: {scheme: siphash, size: 8192, key: [1618033988, 2718281828]}  # for a real key, use key_env
    protection: oram
    pad_to: 50
  brand:
    role: dynamic
    row_bytes: 64
    hash: {scheme: shift, size: 251, key: 97}
    protection: oram
history: {table: item, when: {action: buy}, length: 50}
