# Never unloaded, because a call that was told to hang may still be inside. Tests rename
# its symbols, so it must not look its own up.
fake_options = {
  'dependencies': [
    json_c,
    nvml_header,
    dependency('threads'),
    meson.get_compiler('c').find_library('dl', required: false),
  ],
  'link_args': ['-Wl,-z,nodelete', '-Wl,-Bsymbolic'],
  'gnu_symbol_visibility': 'default',
  'soversion': '1',
}

fake_nvml = shared_library(
  'nvidia-ml',
  ['answer.c', 'description.c', 'events.c', 'lists.c', 'numbers.c', 'structs.c', 'system.c'],
  kwargs: fake_options,
)

fake_cuda = shared_library(
  'cuda',
  ['answer.c', 'cuda.c', 'cuda_work.c', 'description.c'],
  include_directories: private_include,
  kwargs: fake_options,
)
