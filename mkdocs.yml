site_name: knotwork
theme: readthedocs
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: numpy
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            inherited_members: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            filters: ["!^_"]
