name: Stored policy
extends: default
attacker: {queries: 20, accounts: 1}
on_inconclusive: warn
rules:
  - {attack: identification, metric: min_k, min: 11, severity: high, required: true, tolerance: 1}
attestations:
  - {control: protection, target: Stored trace, confirmed_by: Platform lead, expires: 2099-12-31}
  - {control: pad_to, confirmed_by: Platform lead, expires: 2099-12-31}
constraints: {min_query_limit: 10}
