project('gpuvet', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=0.61',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=release'])

compiler = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', language: 'c')
add_project_arguments(compiler.get_supported_arguments(
  '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla',
  # Tables leave out the members that are zero.
  '-Wno-missing-field-initializers'), language: 'c')

portable = get_option('portable')
json_c = dependency('json-c', version: '>=0.14')
expat = dependency('expat')
linked_libraries = [dependency('json-c', static: portable), dependency('expat', static: portable)]
threads = dependency('threads')
program_libraries = [threads]
foreach name : ['libevent_extra', 'libevent_core', 'zlib', 'ncursesw']
  program_libraries += dependency(name, static: portable)
endforeach
dl = compiler.find_library('dl', required: false)
public_include = include_directories('include')

subdir('src')
linked_gpuvet = portable ? static_gpuvet : shared_gpuvet
subdir('cli')

# The build folder's top is where ./dev and the docs expect the program.
program = executable('gpuvet', cli_sources,
  include_directories: [public_include, include_directories('cli')],
  link_with: linked_gpuvet,
  dependencies: program_libraries,
  install: true)

install_headers('include/gpuvet.h')
import('pkgconfig').generate(shared_gpuvet,
  description: 'What is in an NVIDIA GPU node, and how it is doing')

subdir('examples')
subdir('bench')
if get_option('nvml_include') != ''
  subdir('tests')
endif
