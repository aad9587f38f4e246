name: strict
attacker: {queries: 5000, accounts: 1}
on_inconclusive: block
rules:
  - attack: extraction
    metric: kappa
    max: 0.6
    severity: high
    required: true
    tolerance: 0.01
    rationale: >-
      Above 0.6, a copy agrees with the model substantially on the usual scale for kappa.
      No authority sets a limit; this one is the tool's own.
  - attack: membership
    metric: auc
    max: 0.55
    severity: high
    required: true
    tolerance: 0.01
    rationale: >-
      Guessing scores 0.5, and an attacker should do little better.
      No authority sets a limit; this one is the tool's own.
  - attack: membership
    metric: tpr_at_1pct_fpr
    max: 0.03
    severity: high
    tolerance: 0.005
    rationale: >-
      Guessing finds 1% of members while wrongly naming 1% of outsiders. Above 3%, some people stand out.
      No authority sets a limit; this one is the tool's own.
  - attack: membership
    metric: worst_group_auc
    max: 0.6
    severity: high
    tolerance: 0.01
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
    max: 0.05
    severity: medium
    tolerance: 0.01
    rationale: >-
      Being in the training data should not remove more than a twentieth of an attacker's errors about a
      person. No authority sets a limit; this one is the tool's own.
  - attack: attribute_inference
    metric: worst_group_advantage
    max: 0.2
    severity: medium
    tolerance: 0.01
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
    min: 11
    severity: critical
    required: true
    rationale: >-
      The US Centers for Medicare & Medicaid Services allow no cell under 11 people in released health data.
  - attack: sensitive_attribute
    metric: advantage
    max: 0.1
    severity: high
    required: true
    tolerance: 0.01
    rationale: >-
      Watching the accesses should not remove more than a tenth of an attacker's errors.
      No authority sets a limit; this one is the tool's own.
  - attack: sensitive_attribute
    metric: worst_group_advantage
    max: 0.2
    severity: high
    required: true
    tolerance: 0.01
    rationale: >-
      An average over groups can hide one group whose members are all recognised.
      No authority sets a limit; this one is the tool's own.
  - attack: sensitive_attribute
    metric: tpr_at_1pct_fpr
    max: 0.03
    severity: high
    required: true
    tolerance: 0.01
    rationale: >-
      An observer who wrongly flags 1% of other people should find few of any group; guessing finds 1%.
      No authority sets a limit; this one is the tool's own.
  - attack: reidentification
    metric: advantage
    max: 0.09
    severity: high
    required: true
    tolerance: 0.01
    rationale: &health >-
      EMA Policy 0070 and Health Canada use 0.09 for the risk of re-identification in health data.
      Applying that figure to this metric is the tool's own choice.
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
    max: 0.09
    severity: medium
    required: true
    tolerance: 0.01
    rationale: *health
  - attack: hash_inversion
    metric: exposed_users
    max: 0
    severity: medium
    rationale: >-
      An average can hide a few people whose rare value has a row to itself, and so is named with certainty.
      No authority sets a limit; this one is the tool's own.
