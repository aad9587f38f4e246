# What `auditor harden` wrote for the lending sample, whose applicants are synthetic. Nothing deployable
# stops the copying of this model, so only the lender's own systems may query it: `access: internal`.
# Retrained as sklearn.ensemble.GradientBoostingClassifier(max_depth=1, learning_rate=0.3, n_estimators=100, subsample=0.5, min_samples_leaf=47, min_impurity_decrease=0.0011).
# It meets the rules about people of the policy 'default'.
kind: model
name: Loan approval, hardened
model: model.onnx
statistics: ../lending/statistics.csv
holdout: ../lending/holdout.csv
training: ../lending/training.csv
context: {purpose: Approves or declines applications for a loan, people: Past applicants (synthetic)}
access: internal
label: outcome
recipe:
  estimator: sklearn.ensemble.GradientBoostingClassifier
  params: {max_depth: 1, learning_rate: 0.3, n_estimators: 100, subsample: 0.5, min_samples_leaf: 47,
    min_impurity_decrease: 0.0011}
sensitive: [marital_status]
exposure: {output: probabilities}
classes: [approved, declined]
