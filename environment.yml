# From a checkout: conda env create -f environment.yml
# conda supplies the interpreter; pyproject.toml is the one list of dependencies.
name: omicskit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - pip:
      - --editable .[test]
