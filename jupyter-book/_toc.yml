format: jb-book
root: intro
parts:
  - caption: Start
    chapters:
      - file: quickstart
      - file: notebooks/report
  - caption: Manual
    chapters:
      - file: manual/installing
      - file: manual/reading
      - file: manual/preparing
      - file: manual/fitting
      - file: manual/samplers
      - file: manual/evidence
      - file: manual/describing
      - file: manual/classifying
      - file: manual/figures
      - file: manual/explorers
      - file: manual/command_line
      - file: manual/datasets
      - file: manual/simulating
      - file: manual/benchmarking
      - file: performance
  - caption: Course
    chapters:
      - glob: tutorials/*
      - file: manual/teaching
  - caption: Methods
    chapters:
      - file: choosing
        sections:
          - glob: methods/*
      - file: notebooks/concatenated
      - file: notebooks/clustering_of_clusters
      - file: notebooks/interactive
  - caption: Scenarios
    chapters:
      - glob: notebooks/scenarios/*
  - caption: Benchmarks
    chapters:
      - glob: notebooks/benchmarks/*
  - caption: Data recipes
    chapters:
      - glob: data_recipes/*
  - caption: Reference
    chapters:
      - glob: reference/*
      - file: glossary
      - file: bibliography
