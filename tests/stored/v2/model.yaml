kind: model
name: Stored model
model: ../../../sample_targets/cancer/model.onnx
statistics: ../../../sample_targets/cancer/statistics.csv
exposure: {output: probabilities, decimals: 2, query_limit: 1000}
access: internal
