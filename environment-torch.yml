# The Python of `./dev test python`. Only this one has torch.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch=2.13=cpu_generic*
  - pytest=9
  - pytest-xdist=3
  - numpy=2
  - ml_dtypes=0.5
  - safetensors=0.8
  - huggingface_hub
  - matplotlib-base
  - pip
  - pip:
      - nanobind-backend==1.0.0
      - expecttest==0.3.0
      - transformers==5.27.1
