"""What answers queries, and how raw rows become its inputs and its outputs become answers.

    rows -> InputEncoder -> MeteredSource -> ModelSource -> Outputs -> OutputDecoder -> Answers

A new kind of source implements `protocol.ModelSource`, and `models/loading/connection.py` opens it.
"""
