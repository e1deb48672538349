# Build the manual with `mkdocs build --strict`, or read it while editing with `mkdocs serve`.
site_name: gamlsspy
site_description: GAMLSS for Python
exclude_docs: |
  __pycache__/
  hooks.py
  reference.py
hooks: [docs/hooks.py]

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - r-users.md
  - From other packages: other-packages.md
  - Worked examples:
      - examples/growth.md
      - examples/longitudinal.md
      - examples/multi-site.md
      - examples/forecast.md
      - examples/counts.md
      - examples/tariff.md
  - Building a model:
      - formulas.md
      - families.md
      - custom-families.md
      - responses.md
      - terms.md
      - mixed.md
      - structured.md
      - correlation.md
      - weights.md
      - choosing.md
  - Using a fit:
      - warnings.md
      - checking.md
      - small-samples.md
      - reporting.md
      - after-the-fit.md
      - figures.md
      - effects.md
      - charts.md
      - many-fits.md
      - saving.md
      - ecosystem.md
  - API reference:
      - Overview: api.md # docs/hooks.py adds the other pages
  - How it works:
      - methods.md
      - validation.md
      - performance.md
      - architecture.md

validation:
  anchors: warn

theme:
  name: material
  font: false # the reader's own fonts, so that the site needs no network
  features: [content.code.copy, navigation.footer, search.highlight]
  palette: {primary: blue grey, accent: indigo}
extra_css: [manual.css]

markdown_extensions:
  - pymdownx.arithmatex: {generic: true, inline_syntax: [dollar], block_syntax: [dollar]}
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # Headings get the anchors that repository browsers give them, so that one link serves both.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            members: false
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
