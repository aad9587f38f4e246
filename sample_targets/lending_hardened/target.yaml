# The same synthetic applicants, a network trained with DP-SGD at epsilon 3, and an API that tells each
# account five decisions. Its noise is seeded so that it can be rebuilt; `auditor harden` never does that.
kind: model
name: Loan approval, hardened
holdout: ../lending/holdout.csv
training: ../lending/training.csv
model: model.onnx
statistics: statistics.csv
label: outcome
sensitive: [marital_status]
exposure: {output: label, query_limit: 5}
output: {kind: probabilities}
classes: [approved, declined]
inputs:
- {feature: age, center: 40.002, scale: 10.97889353, missing: 40.002}
- {feature: income, center: 38886.78, scale: 17463.16935, missing: 38886.78}
- {feature: amount, center: 13821.84, scale: 11188.56093, missing: 13821.84}
- {feature: debt_ratio, center: 0.28814, scale: 0.1596255508, missing: 0.28814}
- {feature: credit_score, center: 668.1446, scale: 56.06404486, missing: 668.1446}
- {feature: late_payments, center: 0.6602, scale: 0.8716007673, missing: 0.6602}
- feature: employment
  one_hot: [none, salaried, self-employed, temporary]
- feature: housing
  one_hot: [owner, tenant]
- feature: purpose
  one_hot: [business, car, debt, education, home]
- feature: marital_status
  one_hot: [divorced, married, single]
