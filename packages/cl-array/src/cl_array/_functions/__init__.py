"""The array functions. They import `_array` and the layers below it.

Among themselves, each imports only from earlier ones in this order: `host` and `kernels`; `elementwise`;
`construction`; `reductions`; `primitives`; `indexing`; `sorting`, `linalg` and `fft`; `analysis`;
`padding` and `delegated`; `files`.
"""
