name: Stored policy
extends: default
attacker: {queries: 20, accounts: 1}
on_inconclusive: warn
rules:
  - {attack: identification, metric: min_k, min: 11, severity: high, required: true, tolerance: 1}
waivers:
  - {attack: hash_inversion, subject: item, up_to: 1, reason: Public catalogue, approved_by: DPO, expires: 2030-06-30}
