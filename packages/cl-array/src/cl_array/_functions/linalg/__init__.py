"""Products and linear algebra, by BLAS and LAPACK or by kernels. It may import `indexing` and below."""
