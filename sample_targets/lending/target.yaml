# Boosted trees with one input for each column. The applicants are synthetic.
kind: model
name: Loan approval
context:
  purpose: Approves or declines applications for a loan
  people: Past applicants (synthetic)
model: model.onnx
statistics: statistics.csv
holdout: holdout.csv
training: training.csv
label: outcome
sensitive: [marital_status]
exposure:
  output: probabilities
