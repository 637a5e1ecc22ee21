name: gradient-workbench
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - anywidget>=0.9.18
  - bokeh>=3.8
  - charset-normalizer>=3.4
  - contourpy>=1.3
  - ipywidgets>=8.1
  - jupyterlab>=4.3
  - lazy-loader>=0.4
  - llvmlite>=0.45
  - markdown-it-py>=3
  - matplotlib-base>=3.10
  - mdit-py-plugins>=0.4
  - ml_dtypes>=0.5
  - mpmath>=1.3
  - numba>=0.62
  - numpy>=2.1
  - optree>=0.14
  - pandas>=2.2
  - panel>=1.9
  - platformdirs>=4
  - psutil>=6
  - pyarrow>=19
  - randomgen>=2.1
  - scikit-learn>=1.6
  - scipy>=1.14
  - statsmodels>=0.14.4
  - tqdm>=4.66
  - xarray>=2025.1
  # - cupy>=14  # GPU: uncomment this line on a machine with an NVIDIA card.
  - pip
  - pip:
      - python-calamine>=0.12
      - --editable .
