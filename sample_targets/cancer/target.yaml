# A network that takes one tensor of 30 measurements and returns probabilities.
# Data: Breast Cancer Wisconsin (Diagnostic), by Wolberg, Mangasarian, Street and Street, 1993; CC BY 4.0.
kind: model
name: Tumour diagnosis
model: model.onnx
statistics: statistics.csv
holdout: holdout.csv
training: training.csv
label: diagnosis
