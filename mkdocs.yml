site_name: NumPy and Python on OpenCL
theme:
  name: readthedocs
  navigation_depth: 3
strict: true
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
exclude_docs: |
  hooks.py
  __pycache__/
hooks: [docs/hooks.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [packages/cl-core/src, packages/cl-compiler/src, packages/cl-array/src, packages/cl-ka-ext/src]
          options:
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - index.md
  - Getting started:
      - installing.md
      - drivers.md
      - tutorial.md
      - coming-from.md
      - limits.md
  - Arrays:
      - jit.md
      - arrays.md
      - algorithms.md
      - linalg-fft.md
      - sparse.md
      - array-api.md
      - outside-checks.md
      - clients.md
      - scaling.md
  - Kernels:
      - kernels.md
      - language.md
      - numbers.md
      - differences.md
      - cooperation.md
      - checks.md
      - vectors.md
      - debugging.md
      - opencl-c.md
  - Portable interfaces:
      - ka.md
      - ki.md
      - backends.md
  - Inside:
      - performance.md
      - architecture.md
      - glossary.md
      - fuzzing.md
      - extending-core.md
      - extending-compiler.md
  - Reference:
      - reference/cl-core.md
      - reference/cl-compiler.md
      - reference/cl-array.md
      - reference/cl-ka-ext.md
