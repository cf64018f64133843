site_name: jaxdeblur
strict: true
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  links:
    anchors: warn
nav:
  - index.md
  - Your job:
      - A photo: real-photos.md
      - A microscope's stack: microscopy.md
      - A telescope's frame: astronomy.md
      - A burst: bursts.md
      - A photo with sharp examples: examples.md
      - A JAX model: jax.md
  - Seeing the result:
      - report.md
      - napari.md
  - Reference:
      - command-line.md
      - files.md
      - instrument.md
      - methods.md
      - training.md
      - api.md
  - Background:
      - benchmarks.md
      - papers.md
      - architecture.md
      - contributing.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_if_no_docstring: false
            merge_init_into_class: true
            docstring_section_style: list
            # Equinox makes constructors from fields, where the documentation's parser cannot see them.
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
