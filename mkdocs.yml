site_name: cknn
site_description: Exact, fast k-nearest-neighbour classification and classifier scores

nav:
  - Overview: index.md
  - Installing: install.md
  - Tutorial: tutorial.md
  - Guide:
      - Coming from scikit-learn: scikit-learn.md
      - Searching: searching.md
      - Voting: voting.md
      - Choosing k: choosing-k.md
      - Distances: distances.md
      - Sparse rows: sparse.md
      - Scores: scores.md
      - Extending: extending.md
      - Production: production.md
      - Several machines: several-machines.md
  - Reference:
      - API: api.md
      - Performance: performance.md
      - Differences in scores: score-differences.md
      - The saved-model file: file-format.md
  - Development:
      - Architecture: architecture.md
      - Contributing: contributing.md

theme:
  name: material
  font: false
  features:
    - content.code.copy
    - navigation.sections

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - toc:
      permalink: true
      toc_depth: 3
  - pymdownx.highlight
  - pymdownx.superfences:
      custom_fences:
        - name: mermaid
          class: mermaid
          format: !!python/name:pymdownx.superfences.fence_code_format

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false # read the source and stubs, so that the site builds without a compiler
            docstring_section_style: list
            docstring_style: numpy
            extensions: [docs/shared_parameters.py]
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
