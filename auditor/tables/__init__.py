"""The one reader of tables, for models and traces alike.

`formats` tells what a file is. Delimited text and workbooks then pass through `text`, `layout` and `rows`.
`sheets` holds a whole table in memory, for models; traces hand theirs to a query engine.
"""
