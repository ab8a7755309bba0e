# `make` builds .venv from this file. Without make, as on Windows, run this in the repository:
#
#     conda env create -f environment.yml
#     conda activate cnnviz
#     cnnviz lab
name: cnnviz
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - gensim=4.4 # PyPI has no wheel for Python 3.14
  - pip
  # pyproject.toml lists the rest, which comes from PyPI.
  - pip:
      - --constraint constraints.txt
      - --editable .[dev]
