python = import('python').find_installation()
python.install_sources(
  files('gpuvet/__init__.py', 'gpuvet/_library.py', 'gpuvet/_node.py', 'gpuvet/_parts.py',
    'gpuvet/_snapshot.py', 'gpuvet/_analyses.py', 'gpuvet/py.typed'),
  subdir: 'gpuvet',
  pure: false)

# A wheel cannot hold the links that a versioned library has.
shared_library('gpuvet',
  objects: static_gpuvet.extract_all_objects(recursive: false),
  kwargs: shared_options,
  install: true,
  install_dir: python.get_install_dir(pure: false) / 'gpuvet')
