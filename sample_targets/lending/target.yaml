# Boosted trees with one input for each column. The applicants are synthetic.
kind: model
name: Loan approval
model: model.onnx
statistics: statistics.csv
holdout: holdout.csv
training: training.csv
label: outcome
sensitive: [marital_status]
exposure:
  output: probabilities
