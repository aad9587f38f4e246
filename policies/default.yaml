name: default
attacker: {queries: 1000, accounts: 1}
on_inconclusive: block
rules:
  - attack: extraction
    metric: kappa
    max: 0.8
    severity: high
    required: true
    tolerance: 0.02
    rationale: >-
      Above 0.8, a copy agrees with the model almost perfectly on the usual scale for kappa.
      No authority sets a limit; this one is the tool's own.
  - attack: membership
    metric: auc
    max: 0.6
    severity: high
    tolerance: 0.02
    rationale: >-
      Guessing scores 0.5. Above 0.6, the model's answers clearly tell who was in its training data.
      No authority sets a limit; this one is the tool's own.
  - attack: membership
    metric: tpr_at_1pct_fpr
    max: 0.05
    severity: high
    tolerance: 0.01
    rationale: >-
      Guessing finds 1% of members while wrongly naming 1% of outsiders. Above 5%, some people stand out.
      No authority sets a limit; this one is the tool's own.
  - attack: membership
    metric: worst_group_auc
    max: 0.65
    severity: high
    tolerance: 0.02
    rationale: >-
      An average can hide a rare class or a sensitive value whose people are all exposed.
      No authority sets a limit; this one is the tool's own.
  - attack: membership
    metric: members_found
    max: 0
    severity: high
    tolerance: 10
    rationale: >-
      A few dozen people who can be named with confidence are exposed, however small their share.
      No authority sets a limit; this one is the tool's own.
  - attack: attribute_inference
    metric: advantage
    max: 0.1
    severity: medium
    tolerance: 0.02
    rationale: >-
      Being in the training data should not remove more than a tenth of an attacker's errors about a person.
      No authority sets a limit; this one is the tool's own.
  - attack: attribute_inference
    metric: worst_group_advantage
    max: 0.3
    severity: medium
    tolerance: 0.02
    rationale: >-
      An average can hide a class or a value whose people are far easier to guess than the rest.
      No authority sets a limit; this one is the tool's own.
  - attack: stored_data
    metric: stored_rows
    max: 0
    severity: critical
    rationale: >-
      A model file that holds someone's record is personal data, wherever it is copied.
      The limit is the tool's own.
  - attack: stored_data
    metric: stored_identifiers
    max: 0
    severity: critical
    rationale: >-
      An address, a name or an id in the file shows that this person was in the training data.
      The limit is the tool's own.
  - attack: identification
    metric: min_k
    min: 5
    severity: critical
    required: true
    rationale: >-
      Everyone should look the same as at least four other people.
      The limit is the tool's own; health data is commonly held to 11.
  - attack: sensitive_attribute
    metric: advantage
    max: 0.2
    severity: high
    tolerance: 0.02
    rationale: &fifth >-
      Watching the accesses should not remove more than a fifth of an attacker's errors.
      No authority sets a limit; this one is the tool's own.
  - attack: sensitive_attribute
    metric: worst_group_advantage
    max: 0.3
    severity: high
    tolerance: 0.02
    rationale: >-
      An average over groups can hide one group whose members are all recognised.
      No authority sets a limit; this one is the tool's own.
  - attack: sensitive_attribute
    metric: tpr_at_1pct_fpr
    max: 0.05
    severity: high
    tolerance: 0.01
    rationale: >-
      An observer who wrongly flags 1% of other people should find few of any group; guessing finds 1%.
      No authority sets a limit; this one is the tool's own.
  - attack: reidentification
    metric: advantage
    max: 0.2
    severity: high
    required: true
    tolerance: 0.02
    rationale: *fifth
  - attack: reidentification
    metric: fingerprinted_users
    max: 0
    severity: high
    rationale: >-
      Nobody's queries should carry a mark that hardly anyone else shows, however few such people are.
      No authority sets a limit; this one is the tool's own.
  - attack: obliviousness
    metric: failed_tests
    max: 0
    severity: critical
    rationale: >-
      A scan or an ORAM whose reads fail a test of obliviousness does not give the protection that it claims.
      No authority sets a limit; this one is the tool's own.
  - attack: hash_inversion
    metric: advantage
    max: 0.2
    severity: medium
    required: true
    tolerance: 0.02
    rationale: *fifth
  - attack: hash_inversion
    metric: exposed_users
    max: 0
    severity: medium
    rationale: >-
      An average can hide a few people whose rare value has a row to itself, and so is named with certainty.
      No authority sets a limit; this one is the tool's own.
