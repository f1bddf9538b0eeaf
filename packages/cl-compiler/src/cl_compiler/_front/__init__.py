"""The front end: it interprets a function's syntax and writes IR.

It may import `_numbers`, `_source` and the layers below. Each part imports only those after it in this list:
`entry`, `translator`, `syntax`, `control`, `objects`, `arrays`.
"""
