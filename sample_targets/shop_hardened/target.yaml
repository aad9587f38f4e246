# Synthetic users, recorded from a protected model by sample_targets/build.py.
name: Shop recommender, hardened
context:
  purpose: Recommends products on a shop's pages
  people: The shop's customers (synthetic)
  special_categories: [expecting]
  observer: The cloud provider that hosts the embedding tables
kind: trace
trace: events.parquet
values: rows
time: time
user: user
sensitive: [age_band, gender, expecting]
tables:
  age_band_table: {role: dynamic, size: 6, row_bytes: 64, protection: linear_scan, recorded: 
      physical}
  gender_table: {role: dynamic, size: 2, row_bytes: 64, protection: linear_scan, recorded: physical}
  region: {role: dynamic, size: 7, row_bytes: 64, protection: linear_scan, recorded: physical}
  membership: {role: dynamic, size: 3, row_bytes: 64, protection: linear_scan, recorded: physical}
  item: {role: dynamic, size: 320, row_bytes: 64, protection: linear_scan, recorded: physical}
  brand: {role: dynamic, size: 80, row_bytes: 64, protection: linear_scan, recorded: physical}
  purchases: {role: dynamic, size: 320, row_bytes: 64, protection: linear_scan, recorded: physical, 
      pad_to: 10}
history: {table: purchases}
